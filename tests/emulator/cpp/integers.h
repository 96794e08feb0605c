// Integer arithmetic, logic and bit manipulation.
#pragma once

#include "statement.h"

// Makes a handler of a function of the instruction and its sources, which it gets extended to 64 bits.
template <class Compute>
Handler on_integers(Statement& s, size_t sources, Compute) {
    s.bind(1 + sources);
    return [](const Instruction& i, Word* r, Thread&) {
        auto source = [&](int index) { return i.type.extend(r[i.operands[index]]); };
        if constexpr (std::is_invocable_v<Compute, Type, Word>) r[i.operands[0]] = Compute{}(i.type, source(1));
        else if constexpr (std::is_invocable_v<Compute, Type, Word, Word>)
            r[i.operands[0]] = Compute{}(i.type, source(1), source(2));
        else r[i.operands[0]] = Compute{}(i.type, source(1), source(2), source(3));
    };
}

// The same for an instruction whose sources differ in type, so that it gets the registers as they are.
template <class Compute>
Handler on_registers(Statement& s, size_t sources, Compute) {
    s.bind(1 + sources);
    return [](const Instruction& i, Word* r, Thread&) {
        r[i.operands[0]] = Compute{}(i, r[i.operands[1]], r[i.operands[2]], r[i.operands[3]], r[i.operands[4]]);
    };
}

inline bool is_less(Type type, Word a, Word b) { return type.is_signed() ? int64_t(a) < int64_t(b) : a < b; }

inline Word high_product(Type type, Word a, Word b) {
    return type.is_signed() ? Word(__int128(int64_t(a)) * int64_t(b) >> type.bits)
                            : Word(__uint128_t(a) * b >> type.bits);
}

inline Word low_bits(Word count) { return count >= 64 ? ~Word(0) : (Word(1) << count) - 1; }

// add, sub and mad that read the carry flag (addc, subc, madc) or write it (.cc).
inline Handler decode_with_carry(Statement& s, bool reads_carry, bool writes_carry) {
    enum { ADD, SUBTRACT, ADD_TO_LOW_PRODUCT, ADD_TO_HIGH_PRODUCT, READS = 4, WRITES = 8 };
    int operation =
        s.opcode.starts_with("mad") ? ADD_TO_LOW_PRODUCT + s.need_one_of({"lo", "hi"}) : s.opcode.starts_with("sub");
    s.instruction.variant = operation | READS * reads_carry | WRITES * writes_carry;
    s.bind(operation <= SUBTRACT ? 3 : 4);
    return [](const Instruction& i, Word* r, Thread& thread) {
        int operation = i.variant % READS;
        Word a = i.type.extend(r[i.operands[1]]), b = i.type.extend(r[i.operands[2]]);
        if (operation > SUBTRACT)
            a = operation == ADD_TO_LOW_PRODUCT ? a * b : high_product(i.type, a, b), b = r[i.operands[3]];
        __uint128_t left = a & i.type.mask(),
                    right = __uint128_t(b & i.type.mask()) + (i.variant & READS && thread.carry);
        __uint128_t result = operation == SUBTRACT ? left - right : left + right;
        if (i.variant & WRITES) thread.carry = result >> i.type.bits;
        r[i.operands[0]] = result;
    };
}

inline Handler decode_product(Statement& s) {
    // mul is mad with an absent addend. The addend of .wide is twice as wide as the factors.
    size_t sources = s.opcode.starts_with("mad") ? 3 : 2;
    if (s.opcode.ends_with("24")) {
        s.instruction.variant = 16 * s.need_one_of({"lo", "hi"});
        return on_registers(s, sources, [](auto& i, Word a, Word b, Word c, Word) {
            Type narrow{i.type.kind, 24};
            return (narrow.extend(a) * narrow.extend(b) >> i.variant) + c;
        });
    }
    if (s.take("hi"))
        return on_integers(s, sources, [](Type type, Word a, Word b, Word c) { return high_product(type, a, b) + c; });
    s.need_one_of({"lo", "wide"});
    return on_registers(s, sources,
                        [](auto& i, Word a, Word b, Word c, Word) { return i.type.extend(a) * i.type.extend(b) + c; });
}

inline Handler decode_integer_arithmetic(Statement& s) {
    Token op = s.opcode;
    if (op == "addc" || op == "subc" || op == "madc") return decode_with_carry(s, true, s.take("cc"));
    if ((op == "add" || op == "sub" || op == "mad") && s.take("cc")) return decode_with_carry(s, false, true);
    if ((op == "add" || op == "sub") && s.take("sat")) {
        s.instruction.variant = op == "sub";
        return on_registers(s, 2, [](auto& i, Word a, Word b, Word, Word) {
            return std::clamp<int64_t>(int32_t(a) + int64_t(i.variant ? -1 : 1) * int32_t(b), INT32_MIN, INT32_MAX);
        });
    }
    if (op == "add") return on_registers(s, 2, [](auto&, Word a, Word b, Word, Word) { return a + b; });
    if (op == "sub") return on_registers(s, 2, [](auto&, Word a, Word b, Word, Word) { return a - b; });
    if (op == "mul" || op == "mad" || op == "mul24" || op == "mad24") return decode_product(s);
    // PTX leaves division by zero unspecified, and a GPU does not trap.
    if (op == "div")
        return on_integers(s, 2, [](Type type, Word a, Word b) {
            return !b ? ~Word(0) : !type.is_signed() ? a / b : b == ~Word(0) ? -a : Word(int64_t(a) / int64_t(b));
        });
    if (op == "rem")
        return on_integers(s, 2, [](Type type, Word a, Word b) {
            return !b ? ~Word(0) : !type.is_signed() ? a % b : b == ~Word(0) ? 0 : Word(int64_t(a) % int64_t(b));
        });
    if (op == "neg") return on_integers(s, 1, [](Type, Word a) { return -a; });
    if (op == "abs") return on_integers(s, 1, [](Type, Word a) { return int64_t(a) < 0 ? -a : a; });
    if (op == "min") return on_integers(s, 2, [](Type type, Word a, Word b) { return is_less(type, a, b) ? a : b; });
    if (op == "max") return on_integers(s, 2, [](Type type, Word a, Word b) { return is_less(type, a, b) ? b : a; });
    if (op == "sad")
        return on_integers(s, 3,
                           [](Type type, Word a, Word b, Word c) { return c + (is_less(type, a, b) ? b - a : a - b); });
    if (op == "dp4a" || op == "dp2a") {
        s.instruction.variant = op == "dp4a" ? 8 : 16;
        s.instruction.immediate = op == "dp2a" ? 16 * s.need_one_of({"lo", "hi"}) : 0;
        return on_registers(s, 3, [](auto& i, Word a, Word b, Word c, Word) {
            for (int part = 0; part < 32 / i.variant; ++part)
                c += Type{i.type.kind, i.variant}.extend(a >> part * i.variant) *
                     Type{i.source_type.kind, 8}.extend(b >> (i.immediate + 8 * part));
            return c;
        });
    }
    return nullptr;
}

inline Handler decode_shift(Statement& s) {
    if (s.opcode == "shl")
        return on_registers(s, 2, [](auto&, Word a, uint32_t by, Word, Word) { return by < 64 ? a << by : 0; });
    if (s.opcode == "shr")
        return on_registers(s, 2, [](auto& i, Word a, uint32_t by, Word, Word) {
            a = i.type.extend(a);
            return i.type.is_signed() ? Word(int64_t(a) >> std::min(by, 63u)) : by < 64 ? a >> by : 0;
        });
    if (s.opcode != "shf") return nullptr;
    s.instruction.variant = s.need_one_of({"r", "l"});
    s.instruction.saturates = s.need_one_of({"wrap", "clamp"});
    return on_registers(s, 3, [](auto& i, uint32_t low, Word high, uint32_t by, Word) {
        Word both = high << 32 | low;
        by = i.saturates ? std::min(by, 32u) : by % 32;
        return i.variant ? both << by >> 32 : both >> by;
    });
}

inline Handler decode_bits(Statement& s) {
    Token op = s.opcode;
    if (op == "and") return on_registers(s, 2, [](auto&, Word a, Word b, Word, Word) { return a & b; });
    if (op == "or") return on_registers(s, 2, [](auto&, Word a, Word b, Word, Word) { return a | b; });
    if (op == "xor") return on_registers(s, 2, [](auto&, Word a, Word b, Word, Word) { return a ^ b; });
    if (op == "not") return on_integers(s, 1, [](Type, Word a) { return ~a; });
    if (op == "cnot") return on_integers(s, 1, [](Type, Word a) { return !a; });
    if (op == "popc") return on_integers(s, 1, [](Type, Word a) { return std::popcount(a); });
    if (op == "clz") return on_integers(s, 1, [](Type type, Word a) { return type.bits - std::bit_width(a); });
    if (op == "brev")
        return on_integers(s, 1, [](Type type, Word a) {
            Word reversed = 0;
            for (int bit = 0; bit < type.bits; ++bit) reversed = reversed << 1 | (a >> bit & 1);
            return reversed;
        });
    if (op == "bfind") {
        s.instruction.variant = s.take("shiftamt");
        return on_registers(s, 1, [](auto& i, Word a, Word, Word, Word) {
            a = i.type.extend(a);
            int highest = std::bit_width(is_less(i.type, a, 0) ? ~a : a) - 1;
            return highest >= 0 && i.variant ? i.type.bits - 1 - highest : highest;
        });
    }
    if (op == "bfe")
        return on_integers(s, 3, [](Type type, Word a, Word start, Word length) -> Word {
            start &= 0xFF, length &= 0xFF;
            a = type.is_signed() ? Word(int64_t(a) >> std::min<Word>(start, 63)) : start < 64 ? a >> start : 0;
            return length ? Type{type.kind, uint8_t(std::min<Word>(length, 64))}.extend(a) : 0;
        });
    if (op == "bfi")
        return on_registers(s, 4, [](auto&, Word field, Word into, uint8_t start, uint8_t length) {
            return start < 64 ? (into & ~(low_bits(length) << start)) | (field & low_bits(length)) << start : into;
        });
    if (op == "bmsk" || op == "szext") s.instruction.saturates = s.need_one_of({"wrap", "clamp"});
    if (op == "bmsk")
        return on_registers(s, 2, [](auto& i, uint32_t start, uint32_t length, Word, Word) {
            return i.saturates ? low_bits(length) << std::min(start, 32u) : low_bits(length % 32) << start % 32;
        });
    if (op == "szext")
        return on_registers(s, 2, [](auto& i, Word a, uint32_t length, Word, Word) {
            length = i.saturates ? std::min(length, 32u) : length % 32;
            return length ? Type{i.type.kind, uint8_t(length)}.extend(a) : 0;
        });
    if (op == "lop3")
        return on_registers(s, 4, [](auto&, Word a, Word b, Word c, Word table) {
            Word result = 0;
            for (int row = 0; row < 8; ++row)
                if (table >> row & 1) result |= (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c);
            return result;
        });
    if (op == "prmt")
        return on_integers(s, 3, [](Type, Word low, Word high, Word selectors) {
            Word result = 0;
            for (int place = 0; place < 4; ++place, selectors >>= 4) {
                int8_t byte = (high << 32 | low) >> 8 * (selectors & 7);
                result |= Word(uint8_t(selectors & 8 ? byte >> 7 : byte)) << 8 * place;
            }
            return result;
        });
    return decode_shift(s);
}
