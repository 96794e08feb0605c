// Floating-point arithmetic, in half, bfloat16, single and double precision.
//
// Each result is IEEE 754's. An .approx instruction gives the correctly rounded result, which a GPU's may miss by an
// ulp or two, so the last bit of an inexact function of the math library may differ from a GPU's.
#pragma once

#include "integers.h"
#include "rounding.h"

// Applies .sat and .ftz to a result.
inline Word finished(const Instruction& i, Word bits) {
    if (i.saturates) {
        double value = value_of(i.type, bits);
        bits = value > 1 ? rounded(i.type, 1, Rounding::NEAREST) : value > 0 ? bits : 0;
    }
    return i.flushes ? flushed(i.type, bits) : bits;
}

// Makes a handler of a function of three reals, of which it may ignore some.
template <class Compute>
Handler float_handler(const Instruction& instruction, Compute) {
    bool is_plain = instruction.rounding == Rounding::NEAREST && !instruction.flushes && !instruction.saturates;
    if (is_plain && instruction.type.bits == 64)
        return [](const Instruction& i, Word* r, Thread&) {
            r[i.operands[0]] = bits_of(
                Compute{}(double_of(r[i.operands[1]]), double_of(r[i.operands[2]]), double_of(r[i.operands[3]])));
        };
    if (is_plain && instruction.type.bits == 32)
        return [](const Instruction& i, Word* r, Thread&) {
            r[i.operands[0]] = bits_of(
                float(Compute{}(float_of(r[i.operands[1]]), float_of(r[i.operands[2]]), float_of(r[i.operands[3]]))));
        };
    return [](const Instruction& i, Word* r, Thread&) {
        Word result = 0;
        for (int shift = 0; shift < i.type.bits * i.type.lanes; shift += i.type.bits) {
            auto source = [&](int index) {
                Word bits = r[i.operands[index]] >> shift;
                return value_of(i.type, i.flushes ? flushed(i.type, bits) : bits);
            };
            double a = source(1), b = source(2), c = source(3);
            Word bits = i.type.bits == 64   ? bits_of(in_mode<double>(i.rounding, Compute{}, a, b, c))
                        : i.type.bits == 32 ? bits_of(in_mode<float>(i.rounding, Compute{}, a, b, c))
                                            : rounded(i.type, to_odd(Compute{}, a, b, c), i.rounding);
            result |= finished(i, bits) << shift;
        }
        r[i.operands[0]] = result;
    };
}

template <class Compute>
Handler on_floats(Statement& s, size_t sources, Compute compute) {
    s.bind(1 + sources);
    return float_handler(s.instruction, compute);
}

// Gives whether the instruction names a way of rounding.
inline bool take_rounding(Statement& s) {
    int rounding = s.take_one_of({"rn", "rz", "rm", "rp"});
    s.instruction.rounding = Rounding(std::max(rounding, 0));
    return rounding >= 0;
}

template <class Real>
Real least(Real a, Real b) {
    return a == b ? (std::signbit(a) ? a : b) : a < b || b != b ? a : b;
}

// abs and neg change only the sign bit of each lane.
inline Handler decode_sign(Statement& s) {
    s.instruction.variant = s.opcode == "neg";
    return on_registers(s, 1, [](const Instruction& i, Word a, Word, Word, Word) {
        Word result = 0;
        for (int shift = 0; shift < i.type.bits * i.type.lanes; shift += i.type.bits) {
            Word lane = a >> shift & i.type.mask();
            result |= finished(i, i.variant ? lane ^ sign_bit(i.type) : lane & ~sign_bit(i.type)) << shift;
        }
        return result;
    });
}

// The quick reciprocals of a double read and write only its upper half.
inline Handler decode_coarse_reciprocal(Statement& s) {
    s.instruction.variant = s.opcode == "rsqrt";
    return on_registers(s, 1, [](const Instruction& i, Word a, Word, Word, Word) {
        constexpr Word UPPER = 0xFFFFFFFF'00000000;
        double x = double_of(flushed(i.type, a) & UPPER), result = 1 / (i.variant ? std::sqrt(x) : x);
        return result != result ? UPPER >> 1 & UPPER : flushed(i.type, bits_of(result)) & UPPER;
    });
}

inline Handler decode_approximation(Statement& s) {
    Token op = s.opcode;
    if (s.instruction.type.bits == 64 && s.instruction.flushes) return decode_coarse_reciprocal(s);
    if (op == "rsqrt") return on_floats(s, 1, [](double a, double, double) { return 1 / std::sqrt(a); });
    if (op == "sin") return on_floats(s, 1, [](double a, double, double) { return std::sin(a); });
    if (op == "cos") return on_floats(s, 1, [](double a, double, double) { return std::cos(a); });
    if (op == "tanh") return on_floats(s, 1, [](double a, double, double) { return std::tanh(a); });
    if (op == "ex2") return on_floats(s, 1, [](double a, double, double) { return std::exp2(a); });
    if (op == "lg2") return on_floats(s, 1, [](double a, double, double) { return std::log2(a); });
    return nullptr;
}

inline Handler decode_float_arithmetic(Statement& s) {
    Token op = s.opcode;
    s.instruction.flushes = s.take("ftz");
    if (op == "abs" || op == "neg") return decode_sign(s);
    if (op == "copysign")
        return on_registers(
            s, 2, [](auto& i, Word a, Word b, Word, Word) { return (a & sign_bit(i.type)) | (b & ~sign_bit(i.type)); });
    if (op == "testp") {
        s.instruction.variant = s.need_one_of({"finite", "infinite", "number", "notanumber", "normal", "subnormal"});
        return on_registers(s, 1, [](auto& i, Word a, Word, Word, Word) {
            double x = value_of(i.type, a);
            bool is_subnormal = x != 0 && !(a & infinity_bits(i.type));
            bool answers[] = {std::isfinite(x), std::isinf(x), x == x, x != x, std::isfinite(x) && !is_subnormal,
                              is_subnormal};
            return answers[i.variant];
        });
    }
    if (op == "min" && s.take("NaN"))
        return on_floats(s, 2, [](auto a, auto b, auto) { return a != a || b != b ? a + b : least(a, b); });
    if (op == "max" && s.take("NaN"))
        return on_floats(s, 2, [](auto a, auto b, auto) { return a != a || b != b ? a + b : -least(-a, -b); });
    if (op == "min") return on_floats(s, 2, [](auto a, auto b, auto) { return least(a, b); });
    if (op == "max") return on_floats(s, 2, [](auto a, auto b, auto) { return -least(-a, -b); });
    if (s.take_one_of({"approx", "full"}) >= 0)
        if (Handler handler = decode_approximation(s)) return handler;
    take_rounding(s);
    s.instruction.saturates = s.take("sat");
    if (op == "add") return on_floats(s, 2, [](auto a, auto b, auto) { return a + b; });
    if (op == "sub") return on_floats(s, 2, [](auto a, auto b, auto) { return a - b; });
    if (op == "mul") return on_floats(s, 2, [](auto a, auto b, auto) { return a * b; });
    if (op == "fma" || op == "mad") return on_floats(s, 3, [](auto a, auto b, auto c) { return std::fma(a, b, c); });
    if (op == "div") return on_floats(s, 2, [](auto a, auto b, auto) { return a / b; });
    if (op == "rcp") return on_floats(s, 1, [](auto a, auto, auto) { return 1 / a; });
    if (op == "sqrt") return on_floats(s, 1, [](auto a, auto, auto) { return std::sqrt(a); });
    return nullptr;
}
