// Branches, calls, returns and the stack.
#pragma once

#include "statement.h"
#include "system_calls.h"

inline void decode(Function& function);

// A GPU's frame also holds the return address and saved registers, whose number only ptxas knows. This is a low guess.
constexpr Word CALL_OVERHEAD = 32;

// Starts a function in a new frame, and gives its .param variables.
inline unsigned char* enter(Thread& thread, Function& function, const Call* call) {
    decode(function);
    size_t first_register = thread.all_registers.size(), first_parameter = thread.parameters.size();
    thread.frames.push_back({&function, first_register, thread.stack_pointer, thread.next, call});
    thread.all_registers.insert(thread.all_registers.end(), function.initial_registers.begin(),
                                function.initial_registers.end());
    thread.parameters.resize(first_parameter + rounded_up(function.parameters_size, 16), POISON);
    thread.registers = &thread.all_registers[first_register];
    thread.registers[PARAMETERS_BASE] = PARAMETERS_START + first_parameter;
    thread.registers[LOCALS_BASE] =
        thread.push(function.locals_size + (call ? CALL_OVERHEAD : 0), function.locals_alignment);
    thread.next = function.code.data();
    return thread.parameters.data() + first_parameter;
}

inline void copy_parameters(unsigned char* to, const std::vector<Parameter>& targets, const unsigned char* from,
                            const std::vector<Parameter>& sources) {
    for (size_t index = 0; index < std::min(targets.size(), sources.size()); ++index)
        memcpy(to + targets[index].offset, from + sources[index].offset,
               std::min(targets[index].size, sources[index].size));
}

// The driver gives a kernel all the stack that it can work out, so the limit binds only recursion.
inline void check_stack(const Thread& thread, const Function& callee) {
    Word limit = thread.block->launch->limits.stack;
    if (STACK_TOP - thread.stack_pointer <= limit) return;
    if (std::ranges::any_of(thread.frames, [&](const Frame& frame) { return frame.function == &callee; }))
        throw Fault{ILLEGAL_ADDRESS, "the stack overflowed its " + std::to_string(limit) + " bytes"};
}

inline void call_function(const Instruction& i, Word* r, Thread& thread) {
    const Call& call = thread.function().calls[i.immediate];
    Function* callee = call.callee ? call.callee : thread.function().module->function_at(r[i.operands[0]]);
    if (!callee)
        throw Fault{INVALID_PC, "a call of " + hexadecimal(r[i.operands[0]]) + ", which is no function of this module"};
    check_stack(thread, *callee);
    Word callers = r[PARAMETERS_BASE] - PARAMETERS_START;
    unsigned char* parameters = enter(thread, *callee, &call);
    copy_parameters(parameters, callee->parameters, thread.parameters.data() + callers, call.arguments);
}

inline void return_to_caller(const Instruction&, Word* r, Thread& thread) {
    Frame frame = thread.frames.back();
    if (!frame.call) return void(thread.state = Thread::ENDED);
    thread.frames.pop_back();
    thread.registers = &thread.all_registers[thread.frames.back().first_register];
    Word own = r[PARAMETERS_BASE] - PARAMETERS_START, callers = thread.registers[PARAMETERS_BASE] - PARAMETERS_START;
    copy_parameters(thread.parameters.data() + callers, frame.call->results, thread.parameters.data() + own,
                    frame.function->results);
    thread.parameters.resize(own);
    thread.all_registers.resize(frame.first_register);
    thread.stack_pointer = frame.callers_stack_pointer, thread.next = frame.return_to;
}

// `immediate` is the distance to the target.
inline void branch(const Instruction& i, Word*, Thread& thread) {
    thread.next = &i + int64_t(i.immediate);
    if (--thread.branches_left < 0) thread.state = Thread::READY;
}

// The decoder follows `brx.idx` with one branch for each of its `immediate` targets.
inline void branch_by_index(const Instruction& i, Word* r, Thread& thread) {
    uint32_t index = r[i.operands[0]];
    if (index >= i.immediate) throw Fault{INVALID_PC, "a branch past the end of its table"};
    thread.next += index;
}

// It reads `call (result), callee, (arguments), prototype`, of which only the callee is always there.
inline Handler decode_call(Statement& s) {
    auto parameters_in = [&](const Operand& list) {
        std::vector<Parameter> parameters;
        for (const Operand& element : list.elements) {
            if (element.kind != Operand::SYMBOL || element.symbol.kind != Symbol::PARAMETER) s.unsupported();
            parameters.push_back({element.symbol.value, element.symbol.size});
        }
        return parameters;
    };
    size_t place = s.operand(0).kind == Operand::LIST;
    const Operand& callee = s.operand(place);
    Call call{.callee = callee.symbol.function};
    if (place) call.results = parameters_in(s.operands[0]);
    if (place + 1 < s.operands.size()) call.arguments = parameters_in(s.operands[place + 1]);
    s.instruction.immediate = s.function.calls.size();
    s.function.calls.push_back(call);
    if (callee.kind == Operand::UNDEFINED) return system_call_named(callee.name);
    s.instruction.operands[0] = s.register_of(callee, {});
    return call_function;
}

inline Handler decode_control(Statement& s) {
    Token op = s.opcode;
    if (op == "bra" || op == "brx" || op == "call" || op == "ret") s.take("uni");
    if (op == "bra") return branch;
    if (op == "brx" && s.take("idx"))
        return s.instruction.operands[0] = s.register_of(s.operand(0), {}), branch_by_index;
    if (op == "call") return decode_call(s);
    if (op == "ret") return return_to_caller;
    if (op == "exit") return [](const Instruction&, Word*, Thread& thread) { thread.state = Thread::ENDED; };
    if (op == "nanosleep") return [](const Instruction&, Word*, Thread& thread) { thread.state = Thread::READY; };
    if (op == "trap") return [](const Instruction&, Word*, Thread&) { throw Fault{LAUNCH_FAILED, "a trap"}; };
    if (op == "stacksave")
        return s.bind(1),
               [](const Instruction& i, Word* r, Thread& thread) { r[i.operands[0]] = thread.stack_pointer; };
    if (op == "stackrestore")
        return s.bind(1), [](const Instruction& i, Word* r, Thread& thread) {
            thread.stack_pointer = std::clamp(r[i.operands[0]], thread.stack_pointer, STACK_TOP);
        };
    if (op != "alloca") return nullptr;
    s.bind(s.operands.size() == 3 ? 3 : 2);
    return [](const Instruction& i, Word* r, Thread& thread) {
        r[i.operands[0]] = thread.push(i.type.extend(r[i.operands[1]]), std::max<Word>(r[i.operands[2]], 8));
    };
}
