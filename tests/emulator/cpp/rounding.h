// The floating-point formats, and IEEE 754's four ways of rounding to them.
#pragma once

#include <cfenv>
#include <cmath>

#include "program.h"

inline int fraction_bits(Type type) {
    return type.bits == 64 ? 52 : type.bits == 32 ? 23 : type.kind == Type::BFLOAT ? 7 : 10;
}
inline Word sign_bit(Type type) { return Word(1) << (type.bits - 1); }
inline Word infinity_bits(Type type) { return sign_bit(type) - (Word(1) << fraction_bits(type)); }
inline int least_exponent(Type type) { return 2 - (1 << (type.bits - fraction_bits(type) - 2)); }

// Every NaN that a GPU computes in fewer than 64 bits has all bits set but the sign.
inline Word bits_of(float value) { return value != value ? 0x7FFFFFFF : std::bit_cast<uint32_t>(value); }
inline Word bits_of(double value) { return std::bit_cast<Word>(value); }
inline float float_of(Word bits) { return std::bit_cast<float>(uint32_t(bits)); }
inline double double_of(Word bits) { return std::bit_cast<double>(bits); }

// Gives the value of the lowest lane, which a double holds exactly.
inline double value_of(Type type, Word bits) {
    if (type.bits == 64) return double_of(bits);
    if (type.bits == 32) return float_of(bits);
    if (type.kind == Type::BFLOAT) return float_of(bits << 16);
    int exponent = bits >> 10 & 31, fraction = bits & 1023;
    double magnitude = exponent == 31 ? (fraction ? NAN : INFINITY)
                       : exponent     ? std::ldexp(1024 + fraction, exponent - 25)
                                      : std::ldexp(fraction, -24);
    return bits & 0x8000 ? -magnitude : magnitude;
}

// Makes a subnormal a zero of its sign, as .ftz does.
inline Word flushed(Type type, Word bits) { return bits & infinity_bits(type) ? bits : bits & sign_bit(type); }

template <class Real>
Real rounded_to_integer(Real value, Rounding rounding) {
    switch (rounding) {
    case Rounding::TO_ZERO: return std::trunc(value);
    case Rounding::DOWN: return std::floor(value);
    case Rounding::UP: return std::ceil(value);
    default: return std::rint(value);
    }
}

// Rounds a value once. A long double holds every double and every 64-bit integer exactly.
inline Word rounded(Type type, long double value, Rounding rounding) {
    if (type.bits == 64 && (rounding == Rounding::NEAREST || value != value)) return bits_of(double(value));
    if (type.bits == 32 && rounding == Rounding::NEAREST) return bits_of(float(value));
    if (value != value) return sign_bit(type) - 1;
    Word sign = std::signbit(value) ? sign_bit(type) : 0, infinity = infinity_bits(type);
    if (std::isinf(value)) return sign | infinity;
    int exponent = std::max(std::ilogb(value), least_exponent(type));
    Word significand = std::fabs(rounded_to_integer(std::ldexp(value, fraction_bits(type) - exponent), rounding));
    // The significand's leading one adds to the exponent's field, and so does a carry out of it.
    Word magnitude = (Word(exponent - least_exponent(type)) << fraction_bits(type)) + significand;
    bool may_overflow = rounding == Rounding::NEAREST || rounding == (sign ? Rounding::DOWN : Rounding::UP);
    return sign | std::min(magnitude, may_overflow ? infinity : infinity - 1);
}

// Computes with the host's processor in a rounding mode. `volatile` keeps the operation between the two switches.
template <class Real, class Compute>
Real in_mode(Rounding rounding, Compute compute, Real a, Real b, Real c) {
    if (rounding == Rounding::NEAREST) return compute(a, b, c);
    fesetround(rounding == Rounding::TO_ZERO ? FE_TOWARDZERO : rounding == Rounding::DOWN ? FE_DOWNWARD : FE_UPWARD);
    volatile Real x = a, y = b, z = c, result = compute(Real(x), Real(y), Real(z));
    fesetround(FE_TONEAREST);
    return result;
}

// Rounds to odd, after which a second rounding to a narrower format gives what a single one would.
template <class Compute>
double to_odd(Compute compute, double a, double b, double c) {
    double below = in_mode(Rounding::DOWN, compute, a, b, c), above = in_mode(Rounding::UP, compute, a, b, c);
    return bits_of(below) & 1 ? below : above;
}
