// Decoded PTX: what `module.h` and `decoder.h` make, and what a thread runs.
#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "tokens.h"

struct Instruction;
struct Function;
struct Module;
struct Thread;
struct Warp;

// Every operand is an index into the registers of the running function. Literals have registers too.
using Register = uint32_t;
enum : Register {
    ALWAYS,           // This holds 1, and guards the instructions that have no guard.
    ZERO,             // This stands for an operand that is absent.
    DISCARD,          // This is the sink `_`.
    LOCALS_BASE,      // This holds the address of the function's .local variables.
    PARAMETERS_BASE,  // This holds the address of its .param variables.
    FIRST_FREE_REGISTER,
};

// Constant memory is global memory here, and parameters are in local memory.
enum class Space : uint8_t { GENERIC, GLOBAL, LOCAL, SHARED };
enum class Rounding : uint8_t { NEAREST, TO_ZERO, DOWN, UP };

using Handler = void (*)(const Instruction&, Word* registers, Thread&);

struct Instruction {
    Handler run = nullptr;
    Register guard = ALWAYS;
    bool guard_is_negated = false;
    Type type, source_type;
    Space space = Space::GENERIC;
    Rounding rounding = Rounding::NEAREST;
    bool flushes = false, saturates = false;  // These are .ftz and .sat.
    uint8_t variant = 0;                      // Each handler has its own meaning for this.
    Register operands[6] = {ZERO, ZERO, ZERO, ZERO, ZERO, ZERO};
    Word immediate = 0;  // This is an address's offset, a branch's target, or the index of a call.
    void (*finish)(const Instruction&, Word* registers, int lane, const Warp&) = nullptr;  // See warps.h.
    const Token* source = nullptr;

    std::string text() const {
        const Token* last = source;
        while (!last[1].empty() && *last != ";") ++last;
        std::string result;
        for (char c : Token(source->data(), last->data()))
            if (!isspace(c) || !result.ends_with(' ')) result += isspace(c) ? ' ' : c;
        return result;
    }
};

// A .param variable, by its place among those of its function.
struct Parameter {
    Word offset, size;
};

struct Call {
    std::vector<Parameter> arguments, results;
    Function* callee = nullptr;  // This is null if the call goes through a pointer.
};

// What a name in PTX stands for.
struct Symbol {
    enum Kind { REGISTER, GLOBAL, SHARED, LOCAL, PARAMETER, FUNCTION } kind;
    Word value = 0;  // This is a register's index, a .local or .param variable's offset, or else an address.
    Word size = 0;   // For `%r<9>` this is the number of registers.
    Function* function = nullptr;
    bool is_weak = false;
};
using Scope = std::unordered_map<Token, Symbol>;

// One text of PTX, with the names that it defines.
struct Unit {
    std::string text;
    std::vector<Token> tokens;
    Scope symbols;
    bool may_contract = true;  // This is false if it was assembled with --fmad=false.
};

struct Function {
    Module* module;
    Unit* unit;
    Token name;
    bool is_kernel;
    const Token *results_source, *parameters_source, *body_source;

    // These are filled when the function is first called.
    std::vector<Instruction> code;
    std::vector<Word> initial_registers;
    std::vector<Parameter> parameters, results;
    std::vector<Call> calls;
    Word locals_size = 0, locals_alignment = 16, parameters_size = 0;
};
