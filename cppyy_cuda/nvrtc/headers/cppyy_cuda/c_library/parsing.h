// `strtod`, `strtol` and their kin, for the "C" locale. Floating-point results are correctly rounded, as glibc's are.
#pragma once

namespace cppyy_cuda::parsing {
using Word = unsigned long;

inline int digit_of(char c) { return c >= '0' && c <= '9' ? c - '0' : (c | 32) >= 'a' && (c | 32) <= 'z' ? (c | 32) - 'a' + 10 : 99; }

// Skips white space and a sign, and says whether that was a minus.
inline bool take_sign(const char*& at) {
    while (*at == ' ' || (*at >= '\t' && *at <= '\r')) ++at;
    return (*at == '-' || *at == '+') && *at++ == '-';
}

// Skips a lower-case word, if the text has it in any case.
inline bool take_word(const char*& at, const char* word) {
    int length = 0;
    for (; word[length]; ++length)
        if ((at[length] | 32) != word[length]) return false;
    return at += length, true;
}

// A result that is out of range is the nearest of the type. Since C23 a number may start with `0b`.
__noinline__ inline Word integer(const char* text, char** end, int base, bool is_signed, bool knows_binary) {
    if (base < 0 || base == 1 || base > 36) return 0;
    const char* at = text;
    bool is_negative = take_sign(at), is_too_large = false;
    int prefixed = *at != '0' ? 0 : (at[1] | 32) == 'x' ? 16 : knows_binary && (at[1] | 32) == 'b' ? 2 : 0;
    if (prefixed && (!base || base == prefixed) && digit_of(at[2]) < prefixed) base = prefixed, at += 2;
    if (!base) base = *at == '0' ? 8 : 10;
    const char* first = at;
    Word value = 0, most = is_signed ? (Word(1) << 63) - !is_negative : ~Word(0);
    for (; digit_of(*at) < base; ++at) {
        unsigned __int128 next = (unsigned __int128)value * base + digit_of(*at);
        is_too_large |= next > most, value = next;
    }
    if (end) *end = (char*)(at == first ? text : at);
    return is_too_large ? most : is_negative ? -value : value;
}

// A natural number, with room for MOST_DIGITS digits over the least power of ten that a double can tell from zero.
constexpr int MOST_DIGITS = 800;
struct Natural {
    unsigned words[120];
    int count = 0;

    __noinline__ void multiply_and_add(unsigned factor, Word carry) {
        for (int i = 0; i < count; ++i, carry >>= 32) words[i] = carry += Word(words[i]) * factor;
        if (carry) words[count++] = carry;
    }
    int bits() const { return 32 * count - __clz(words[count - 1]); }
    void shift_left(int by) {
        for (; by > 0; by -= 31) multiply_and_add(1u << (by < 31 ? by : 31), 0);
    }
    // Subtracts the other unless it is larger, and says whether it has.
    bool try_to_subtract(const Natural& other) {
        int i = count - 1;
        while (count == other.count && i > 0 && words[i] == other.words[i]) --i;
        if (count == other.count ? words[i] < other.words[i] : count < other.count) return false;
        long borrow = 0;
        for (i = 0; i < count; ++i, borrow >>= 32) words[i] = borrow += long(words[i]) - (i < other.count ? other.words[i] : 0);
        while (count && !words[count - 1]) --count;
        return true;
    }
};

// A binary floating-point format. The last bit of its least number has the weight of two to the `least_power`.
struct Format {
    int precision, least_power, width;

    Word infinity() const { return (Word(1) << (width - 1)) - (Word(1) << (precision - 1)); }

    // Gives the bits of the number nearest to `leading` times two to the `power`, or to a little more if `has_more`.
    Word nearest(Word leading, long power, bool has_more) const {
        power -= __clzll(leading), leading <<= __clzll(leading);
        long dropped = least_power - power > 64 - precision ? least_power - power : 64 - precision;
        if (dropped > 64) return 0;
        Word kept = leading >> 1 >> (dropped - 1), rest = leading << (64 - dropped), half = Word(1) << 63;
        kept += rest > half || (rest == half && (has_more || kept % 2));
        Word exponent = power + dropped - least_power;
        if (exponent >= infinity() >> (precision - 1)) return infinity();
        Word bits = (exponent << (precision - 1)) + kept;
        return bits < infinity() ? bits : infinity();
    }
};

// Skips an exponent that starts with this letter, if the text has a whole one, and gives its value.
inline long take_exponent(const char*& at, char letter) {
    if ((*at | 32) != letter) return 0;
    const char* digits = at + 1 + (at[1] == '-' || at[1] == '+');
    if (digit_of(*digits) > 9) return 0;
    bool is_negative = at[1] == '-';
    long value = 0;
    for (at = digits; digit_of(*at) <= 9; ++at) value = value < 1l << 40 ? 10 * value + digit_of(*at) : value;
    return is_negative ? -value : value;
}

inline bool starts_a_number(const char* at, int base) { return digit_of(at[*at == '.']) < base; }

// Reads a number in base 10 or 16 as a fraction, and finds the first 64 bits of that by long division.
inline Word take_magnitude(const char*& at, int base, Format format) {
    Natural above, below;
    long digits = 0, scale = 0;
    bool has_more = false;
    for (bool is_past_point = false; digit_of(*at) < base || (*at == '.' && !is_past_point); ++at) {
        if (*at == '.') is_past_point = true;
        else if (digits == MOST_DIGITS) has_more |= *at != '0', scale += !is_past_point;
        else above.multiply_and_add(base, digit_of(*at)), digits += above.count > 0, scale -= is_past_point;
    }
    long power = 0;
    if (base == 16) power = 4 * scale + take_exponent(at, 'p'), scale = 0;
    else scale += take_exponent(at, 'e');
    if (!digits || scale + digits < -324) return 0;
    if (base == 10 && scale + digits > 310) return format.infinity();
    below.multiply_and_add(0, 1);
    for (; scale; scale += scale < 0 ? 1 : -1) (scale < 0 ? below : above).multiply_and_add(10, 0);
    int excess = above.bits() - below.bits();
    above.shift_left(-excess), below.shift_left(excess);
    Word leading = 0;
#pragma unroll 1
    for (int bit = 0; bit < 64; ++bit, above.shift_left(1)) leading = 2 * leading + above.try_to_subtract(below);
    return format.nearest(leading, power + excess - 63, has_more || above.count);
}

// Skips the `(...)` that may follow `nan`, and gives the number in it, or 0.
inline Word take_payload(const char*& at) {
    if (*at != '(') return 0;
    const char* closer = at + 1;
    while (digit_of(*closer) < 36 || *closer == '_') ++closer;
    if (*closer != ')') return 0;
    char* end;
    Word payload = integer(at + 1, &end, 0, false, false);
    return at = closer + 1, end == closer ? payload : 0;
}

__noinline__ inline Word floating(const char* text, char** end, Format format) {
    const char* at = text;
    Word bits = Word(take_sign(at)) << (format.width - 1), quiet = Word(1) << (format.precision - 2);
    bool is_hexadecimal = *at == '0' && (at[1] | 32) == 'x' && starts_a_number(at + 2, 16);
    if (starts_a_number(at, 10)) at += 2 * is_hexadecimal, bits |= take_magnitude(at, is_hexadecimal ? 16 : 10, format);
    else if (take_word(at, "inf")) take_word(at, "inity"), bits |= format.infinity();
    else if (take_word(at, "nan")) bits |= format.infinity() | quiet | take_payload(at) % quiet;
    else at = text, bits = 0;
    if (end) *end = (char*)at;
    return bits;
}
}  // namespace cppyy_cuda::parsing

// The plain name means what it does in the host's C++, which link/c_library.py says with CPPYY_CUDA_READS_BINARY.
#define CPPYY_CUDA_READING(name, T, is_signed, knows_binary) \
    T name(const char* text, char** end, int base) { return cppyy_cuda::parsing::integer(text, end, base, is_signed, knows_binary); }
#define CPPYY_CUDA_STRTO(name, T, is_signed)                        \
    CPPYY_CUDA_READING(name, T, is_signed, CPPYY_CUDA_READS_BINARY) \
    CPPYY_CUDA_READING(cppyy_cuda_c17_##name, T, is_signed, false)  \
    CPPYY_CUDA_READING(__isoc23_##name, T, is_signed, true)
extern "C" {
CPPYY_CUDA_STRTO(strtol, long, true)
CPPYY_CUDA_STRTO(strtoll, long long, true)
CPPYY_CUDA_STRTO(strtoul, unsigned long, false)
CPPYY_CUDA_STRTO(strtoull, unsigned long long, false)
int atoi(const char* text) { return strtol(text, nullptr, 10); }
long atol(const char* text) { return strtol(text, nullptr, 10); }
long long atoll(const char* text) { return strtol(text, nullptr, 10); }
double strtod(const char* text, char** end) { return __longlong_as_double(cppyy_cuda::parsing::floating(text, end, {53, -1074, 64})); }
float strtof(const char* text, char** end) { return __uint_as_float(cppyy_cuda::parsing::floating(text, end, {24, -149, 32})); }
double atof(const char* text) { return strtod(text, nullptr); }
}
