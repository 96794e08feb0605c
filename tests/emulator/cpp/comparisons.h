// Comparisons, and choices by their results.
#pragma once

#include "floats.h"

// A comparison is the set of outcomes for which it holds.
enum Outcome : uint8_t { LESS = 1, EQUAL = 2, GREATER = 4, UNORDERED = 8 };

inline bool holds(const Instruction& i, Word a, Word b) {
    Type type = i.source_type;
    if (!type.is_float()) {
        a = type.extend(a), b = type.extend(b);
        return i.variant & (a == b ? EQUAL : is_less(type, a, b) ? LESS : GREATER);
    }
    double x = value_of(type, i.flushes ? flushed(type, a) : a), y = value_of(type, i.flushes ? flushed(type, b) : b);
    return i.variant & (x < y ? LESS : x == y ? EQUAL : x > y ? GREATER : UNORDERED);
}

// A comparison may go on to combine its result with a predicate. `immediate` says how.
inline bool combined(const Instruction& i, bool result, Word predicate) {
    enum { ALONE, AND, OR, XOR };
    bool other = predicate & 1;
    return i.immediate == ALONE ? result
           : i.immediate == AND ? result && other
           : i.immediate == OR  ? result || other
                                : result != other;
}

inline Handler decode_comparison(Statement& s) {
    Instruction& instruction = s.instruction;
    if (s.opcode == "selp")
        return on_registers(s, 3, [](auto&, Word a, Word b, Word p, Word) { return p & 1 ? a : b; });
    if (s.opcode != "setp" && s.opcode != "set" && s.opcode != "slct") return nullptr;
    instruction.flushes = s.take("ftz");
    if (s.opcode == "slct") {
        instruction.variant = GREATER | EQUAL;
        return on_registers(s, 3, [](auto& i, Word a, Word b, Word c, Word) { return holds(i, c, 0) ? a : b; });
    }
    // The names are in the order of their sets. The last four are the unsigned spellings of four others.
    int name = s.need_one_of({"lt", "eq", "le", "gt", "ne", "ge", "num", "nan", "ltu", "equ", "leu", "gtu", "neu",
                              "geu", "lo", "ls", "hi", "hs"});
    constexpr int unsigned_sets[] = {LESS, LESS | EQUAL, GREATER, GREATER | EQUAL};
    instruction.variant = name < 14 ? name + 1 : unsigned_sets[name - 14];
    instruction.immediate = 1 + s.take_one_of({"and", "or", "xor"});
    size_t sources = instruction.immediate ? 3 : 2;
    if (s.opcode == "set")
        return on_registers(s, sources, [](auto& i, Word a, Word b, Word p, Word) {
            int lanes = i.source_type.lanes;
            Word truth = i.type.is_float() ? rounded(i.type, 1, Rounding::NEAREST)
                         : lanes == 2      ? 0xFFFF
                                           : ~Word(0),
                 result = 0;
            for (int shift = 0; shift < 16 * lanes; shift += 16)
                if (combined(i, holds(i, a >> shift, b >> shift), p)) result |= truth << shift;
            return result;
        });
    s.split_results();
    s.bind(1 + sources);
    return [](const Instruction& i, Word* r, Thread&) {
        Word a = r[i.operands[1]], b = r[i.operands[2]], p = r[i.operands[3]];
        bool first = holds(i, a, b), second = i.type.lanes == 2 ? holds(i, a >> 16, b >> 16) : !first;
        r[i.operands[0]] = combined(i, first, p), r[i.operands[5]] = combined(i, second, p);
    };
}
