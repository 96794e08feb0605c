// One instruction while it is being decoded.
//
// Each family of instructions has a function `decode_...(Statement&)`, which gives the handler, or null if the opcode
// is not of that family. It takes the modifiers that it honours. One that is left over makes the instruction
// unsupported, so no modifier is ever ignored by oversight.
#pragma once

#include <initializer_list>

#include "thread.h"

struct Operand {
    enum Kind { REGISTER, LITERAL, SYMBOL, LIST, UNDEFINED } kind = UNDEFINED;  // A label is undefined, too.
    Token name;
    Symbol symbol{};
    Literal literal;
    Word offset = 0;
    bool is_negated = false;
    std::vector<Operand> elements;  // These are the parts of `{a, b}`, `(a, b)` or `a|b`.
};

struct Statement {
    Function& function;
    Instruction instruction;
    Token opcode;
    std::vector<Token> modifiers;
    std::vector<Operand> operands;

    [[noreturn]] void unsupported() const { throw Unsupported{}; }

    bool take(Token modifier) {
        auto place = std::find(modifiers.begin(), modifiers.end(), modifier);
        return place != modifiers.end() && (modifiers.erase(place), true);
    }

    // Gives the index of the choice that it took, or -1.
    int take_one_of(std::initializer_list<Token> choices) {
        for (const Token& choice : choices)
            if (take(choice)) return &choice - choices.begin();
        return -1;
    }

    int need_one_of(std::initializer_list<Token> choices) {
        int index = take_one_of(choices);
        if (index < 0) unsupported();
        return index;
    }

    // Takes the first and the last type among the modifiers, which are the same where there is one.
    void take_types() {
        int count = 0;
        std::erase_if(modifiers, [&](Token modifier) {
            auto type = type_named(modifier);
            if (type && !count++) instruction.type = *type;
            if (type) instruction.source_type = *type;
            return type.has_value();
        });
    }

    Register new_register(Word value = POISON_WORD) {
        function.initial_registers.push_back(value);
        return function.initial_registers.size() - 1;
    }

    // Emits an instruction that works out an operand ahead of this one, and gives the register of its result.
    Register computed(Handler handler, Register from, Word immediate) {
        Instruction helper{.run = handler, .immediate = immediate, .source = instruction.source};
        helper.operands[0] = new_register(), helper.operands[1] = from;
        function.code.push_back(helper);
        return helper.operands[0];
    }

    Register register_of(const Operand& operand, Type type) {
        if (operand.kind == Operand::LITERAL) return new_register(operand.literal.as(type));
        if (operand.is_negated && operand.kind == Operand::REGISTER)
            return computed([](auto& i, Word* r, Thread&) { r[i.operands[0]] = ~r[i.operands[1]]; },
                            operand.symbol.value, 0);
        auto [base, offset] = base_and_offset(operand);
        if (base == ZERO) return new_register(offset);
        if (!offset) return base;
        return computed([](auto& i, Word* r, Thread&) { r[i.operands[0]] = r[i.operands[1]] + i.immediate; }, base,
                        offset);
    }

    // Gives an address as the sum of a register and a constant.
    std::pair<Register, Word> base_and_offset(const Operand& operand) const {
        if (operand.kind == Operand::REGISTER) return {operand.symbol.value, operand.offset};
        if (operand.kind == Operand::LITERAL) return {ZERO, operand.literal.bits + operand.offset};
        if (operand.kind != Operand::SYMBOL) unsupported();
        Symbol::Kind kind = operand.symbol.kind;
        Register base = kind == Symbol::LOCAL ? LOCALS_BASE : kind == Symbol::PARAMETER ? PARAMETERS_BASE : ZERO;
        return {base, operand.symbol.value + operand.offset};
    }

    const Operand& operand(size_t index) const {
        if (index >= operands.size()) unsupported();
        return operands[index];
    }

    // Gives the instruction exactly this many operands, in the order in which they are written.
    void bind(size_t count) {
        if (operands.size() != count) unsupported();
        for (size_t index = 0; index < count; ++index)
            instruction.operands[index] = register_of(operands[index], instruction.source_type);
    }

    // Splits a result `a|b`. The first part stays in place, and the second becomes the instruction's last operand.
    void split_results() {
        instruction.operands[5] = DISCARD;
        if (operand(0).kind != Operand::LIST) return;
        if (operands[0].elements.size() != 2) unsupported();
        instruction.operands[5] = register_of(operands[0].elements[1], {});
        operands[0] = Operand(operands[0].elements[0]);
    }
};
