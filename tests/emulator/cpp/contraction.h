// Fuses multiplications with additions, as ptxas may.
//
// NVVM writes most fused operations as `fma`, but leaves some as a `mul` and an `add` or `sub` with no rounding
// modifier, which lets ptxas fuse them. Here every such pair within one basic block is fused, and of two products the
// first. ptxas chooses by its own costs, so code that is exact here is exact on a GPU, but the two may be inexact in
// different ways.
#pragma once

#include "floats.h"

class Contraction {
public:
    // Says whether the statement may take part. It must be asked before the statement's modifiers are taken.
    static bool is_allowed(const Statement& s) {
        auto is_harmless = [](Token modifier) { return modifier == "ftz"; };
        return s.function.unit->may_contract && s.instruction.type.is_float() && s.instruction.guard == ALWAYS &&
               (s.opcode == "mul" || s.opcode == "add" || s.opcode == "sub") &&
               std::ranges::all_of(s.modifiers, is_harmless);
    }

    void end_basic_block() { products_.clear(); }

    // Takes each decoded statement before it is emitted, and may make a fused instruction of it.
    void visit(Statement& s, bool is_allowed) {
        Instruction& i = s.instruction;
        if (is_allowed && s.opcode != "mul") fuse(s);
        if (!products_.empty() && s.opcode != "st" && !s.operands.empty()) forget(s.operands[0]);
        if (is_allowed && s.opcode == "mul") {
            // The factors' registers may have been overwritten by the time of the addition.
            Handler copy = [](const Instruction& i, Word* r, Thread&) { r[i.operands[0]] = r[i.operands[1]]; };
            products_[i.operands[0]] = {s.computed(copy, i.operands[1], 0), s.computed(copy, i.operands[2], 0)};
        }
    }

private:
    std::unordered_map<Register, std::pair<Register, Register>> products_;  // These are the factors of each product.

    void forget(const Operand& result) {
        if (result.kind == Operand::REGISTER) products_.erase(result.symbol.value);
        for (const Operand& element : result.elements) forget(element);
    }

    void fuse(Statement& s) {
        Instruction& i = s.instruction;
        int place = products_.contains(i.operands[1]) ? 1 : products_.contains(i.operands[2]) ? 2 : 0;
        if (!place) return;
        i.operands[3] = i.operands[3 - place];
        std::tie(i.operands[1], i.operands[2]) = products_[i.operands[place]];
        i.run = s.opcode == "add" ? float_handler(i, [](auto a, auto b, auto c) { return std::fma(a, b, c); })
                : place == 1      ? float_handler(i, [](auto a, auto b, auto c) { return std::fma(a, b, -c); })
                                  : float_handler(i, [](auto a, auto b, auto c) { return std::fma(-a, b, c); });
    }
};
