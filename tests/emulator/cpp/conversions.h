// `cvt`, between any two of the integer and floating types.
#pragma once

#include "floats.h"

inline long double integer_value(Type type, Word bits) {
    bits = type.extend(bits);
    return type.is_signed() ? static_cast<long double>(int64_t(bits)) : static_cast<long double>(bits);
}

// Gives the integer of this type that is nearest to a whole number.
inline Word clamped(Type type, long double value) {
    Word most = type.mask() >> type.is_signed(), least = type.is_signed() ? ~most : 0;
    if (value >= most) return most;
    if (value <= int64_t(least)) return least;
    return value < 0 ? Word(int64_t(value)) : Word(value);
}

// .ftz concerns only single precision.
inline double float_source(const Instruction& i, Word bits) {
    return value_of(i.source_type, i.variant && i.source_type.bits == 32 ? flushed(i.source_type, bits) : bits);
}

inline Handler decode_conversion(Statement& s) {
    if (s.opcode != "cvt") return nullptr;
    Instruction& instruction = s.instruction;
    Type to = instruction.type, from = instruction.source_type;
    if (from.lanes > 1) s.unsupported();
    instruction.saturates = s.take("sat");
    instruction.variant = s.take("ftz");
    instruction.flushes = instruction.variant && to.bits == 32;
    if (!from.is_float() && !to.is_float()) {
        if (instruction.saturates)
            return on_registers(s, 1, [](auto& i, Word a, Word, Word, Word) {
                return clamped(i.type, integer_value(i.source_type, a));
            });
        return on_registers(s, 1,
                            [](auto& i, Word a, Word, Word, Word) { return i.type.extend(i.source_type.extend(a)); });
    }
    if (int to_integer = s.take_one_of({"rni", "rzi", "rmi", "rpi"}); to_integer >= 0) {
        instruction.rounding = Rounding(to_integer);
        return on_registers(s, 1, [](auto& i, Word a, Word, Word, Word) {
            double whole = rounded_to_integer(float_source(i, a), i.rounding);
            if (i.type.is_float()) return finished(i, rounded(i.type, whole, Rounding::NEAREST));
            if (whole == whole) return clamped(i.type, whole);
            return i.source_type.bits == 64 || i.type.bits == 64 ? i.type.extend(sign_bit(i.type)) : 0;
        });
    }
    if (!to.is_float()) s.unsupported();
    take_rounding(s);
    if (to.lanes == 2)
        return on_registers(s, 2, [](auto& i, Word high, Word low, Word, Word) {
            return rounded(i.type, float_source(i, high), i.rounding) << 16 |
                   rounded(i.type, float_source(i, low), i.rounding);
        });
    return on_registers(s, 1, [](auto& i, Word a, Word, Word, Word) {
        long double value = i.source_type.is_float() ? float_source(i, a) : integer_value(i.source_type, a);
        return finished(i, rounded(i.type, value, i.rounding));
    });
}
