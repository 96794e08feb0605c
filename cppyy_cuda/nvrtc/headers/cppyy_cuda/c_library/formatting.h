// `snprintf` and its kin, with glibc's output. A conversion that the device lacks stops the thread.
#pragma once
#include <cppyy_cuda/digits.h>

namespace cppyy_cuda::formatting {
constexpr int MOST_DECIMALS = 190;  // A `Numeral` has room for these after the largest double.

// Takes the text, of which it keeps what has room. One for the console prints its buffer whenever that is full.
struct Sink {
    char* buffer;
    size_t size;
    bool is_console;
    size_t used = 0, total = 0;

    void finish() {
        if (size) buffer[used] = 0;
        if (is_console && used) printf("%s", buffer), used = 0;
    }
    __noinline__ void put(char letter, long count = 1) {
#pragma unroll 1
        for (; count > 0; --count, ++total) {
            if (is_console && used + 1 == size) finish();
            if (used + 1 < size) buffer[used++] = letter;
        }
    }
};

struct Conversion {
    bool is_left = false, shows_plus = false, shows_space = false, is_alternative = false, has_zeros = false;
    int width = 0, precision = -1, bytes = 4;
    char letter = 0;

    Conversion(const char*& at, va_list arguments) {
        for (;; ++at) {
            if (*at == '-') is_left = true;
            else if (*at == '+') shows_plus = true;
            else if (*at == ' ') shows_space = true;
            else if (*at == '#') is_alternative = true;
            else if (*at == '0') has_zeros = true;
            else if (*at != '\'') break;
        }
        auto number = [&] {
            if (*at == '*') return ++at, va_arg(arguments, int);
            int value = 0;
            while (*at >= '0' && *at <= '9') value = 10 * value + *at++ - '0';
            return value;
        };
        if ((width = number()) < 0) is_left = true, width = -width;
        if (*at == '.') ++at, precision = number();
        for (; *at && memchr("hlLqjzt", *at, 7); ++at) bytes = *at == 'h' ? bytes / 2 : 8;
        letter = *at++;
    }

    char sign(bool is_negative) const { return is_negative ? '-' : shows_plus ? '+' : shows_space ? ' ' : 0; }
    bool is_upper_case() const { return letter < 'a'; }

    // Writes a sign, the `0x` that ends in `radix`, some zeros and the text, and pads them to the width.
    __noinline__ void field(Sink& sink, char sign, char radix, long zeros, const char* text, long length, bool pads_with_zeros) const {
        long padding = width - !!sign - 2 * !!radix - zeros - length;
        if (pads_with_zeros && !is_left && padding > 0) zeros += padding, padding = 0;
        sink.put(' ', is_left ? 0 : padding);
        sink.put(sign, !!sign), sink.put('0', !!radix), sink.put(radix, !!radix), sink.put('0', zeros);
#pragma unroll 1
        for (long i = 0; i < length; ++i) sink.put(text[i]);
        sink.put(' ', is_left ? padding : 0);
    }

    void text(Sink& sink, const char* text) const {
        if (!text) text = precision < 0 || precision > 5 ? "(null)" : "";
        long length = 0;
        while ((precision < 0 || length < precision) && text[length]) ++length;
        field(sink, 0, 0, 0, text, length, false);
    }

    void integer(Sink& sink, unsigned long value) const {
        bool is_signed = letter == 'd' || letter == 'i';
        int unused = 64 - 8 * bytes;
        value = is_signed ? long(value << unused) >> unused : value << unused >> unused;
        bool is_negative = is_signed && long(value) < 0;
        unsigned base = letter == 'o' ? 8 : letter == 'p' || (letter | 32) == 'x' ? 16 : 10;
        char digits[24], *end = digits + sizeof digits, *first = end;
        for (unsigned long rest = is_negative ? -value : value; rest; rest /= base)
            *--first = rest % base + (rest % base < 10 ? '0' : (is_upper_case() ? 'A' : 'a') - 10);
        long zeros = (precision < 0 ? 1 : precision) - (end - first), least = base == 8 && is_alternative;
        char radix = letter == 'p' ? 'x' : base == 16 && is_alternative && value ? letter : 0;
        field(sink, is_signed || letter == 'p' ? sign(is_negative) : 0, radix, zeros > least ? zeros : least, first, end - first,
              has_zeros && precision < 0);
    }

    __noinline__ void floating(Sink& sink, double value) const {
        if (precision > MOST_DECIMALS) fail("a format asks for more than the device's 190 decimals", "snprintf", 0);
        Numeral numeral(value, letter | 32, precision, false, is_alternative);
        if (is_upper_case()) numeral.to_upper_case();
        bool is_negative = numeral.text[0] == '-';
        field(sink, sign(is_negative), 0, 0, numeral.text + is_negative, numeral.length - is_negative,
              has_zeros && numeral.text[is_negative] <= '9');
    }
};

__noinline__ inline int format(Sink sink, const char* at, va_list arguments) {
    while (char letter = *at++) {
        if (letter != '%') {
            sink.put(letter);
            continue;
        }
        Conversion conversion(at, arguments);
        switch (conversion.bytes == 8 && (conversion.letter == 'c' || conversion.letter == 's') ? 0 : conversion.letter) {
        case 'd': case 'i': case 'o': case 'u': case 'x': case 'X':
            conversion.integer(sink, conversion.bytes == 8 ? va_arg(arguments, unsigned long) : va_arg(arguments, unsigned));
            break;
        case 'e': case 'E': case 'f': case 'F': case 'g': case 'G':
            conversion.floating(sink, va_arg(arguments, double));
            break;
        case 'p':
            if (unsigned long address = va_arg(arguments, unsigned long)) conversion.bytes = 8, conversion.integer(sink, address);
            else conversion.field(sink, 0, 0, 0, "(nil)", 5, false);
            break;
        case 'c':
            letter = va_arg(arguments, int), conversion.field(sink, 0, 0, 0, &letter, 1, false);
            break;
        case 's': conversion.text(sink, va_arg(arguments, const char*)); break;
        case '%': sink.put('%'); break;
        default: fail("a format has a conversion that the device lacks, such as %a, %n, %ls or %1$d", "snprintf", 0);
        }
    }
    return sink.finish(), sink.total;
}
}  // namespace cppyy_cuda::formatting

extern "C" {
int vsnprintf(char* to, size_t size, const char* format, va_list arguments) {
    return cppyy_cuda::formatting::format({to, size, false}, format, arguments);
}
int vsprintf(char* to, const char* format, va_list arguments) { return vsnprintf(to, ~size_t(0), format, arguments); }
int snprintf(char* to, size_t size, const char* format, ...) {
    va_list arguments;
    va_start(arguments, format);
    return vsnprintf(to, size, format, arguments);
}
int sprintf(char* to, const char* format, ...) {
    va_list arguments;
    va_start(arguments, format);
    return vsprintf(to, format, arguments);
}
}
