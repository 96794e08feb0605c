// Formats a double as printf does. The device can print one, but has no function that writes its digits to memory.
#pragma once

namespace cppyy_cuda {
// The exact decimal digits of a magnitude, lowest first. The lowest has the weight of ten to the `power`.
struct Digits {
    char digit[800];
    int count = 0, power = 0;

    Digits(unsigned long mantissa, int exponent) {
        for (; mantissa; mantissa /= 10) digit[count++] = mantissa % 10;
        for (; count && exponent > 0; --exponent) multiply(2);
        for (; count && exponent < 0; ++exponent, --power) multiply(5);
    }
    void multiply(int factor) {
        int carry = 0;
        for (int i = 0; i < count; ++i, carry /= 10) digit[i] = (carry += digit[i] * factor) % 10;
        if (carry) digit[count++] = carry;
    }
    int at(int place) const { return place >= power && place < power + count ? digit[place - power] : 0; }
    int highest() const { return count ? power + count - 1 : 0; }

    // A tie goes to the even digit. The digits below `place` mean nothing afterwards.
    void round_at(int place) {
        bool is_past_half = at(place - 1) > 5;
        for (int lower = power; lower < place - 1; ++lower) is_past_half |= at(place - 1) == 5 && at(lower);
        if (!is_past_half && !(at(place - 1) == 5 && at(place) % 2)) return;
        int i = place - power;
        for (; i < count && digit[i] == 9; ++i) digit[i] = 0;
        digit[i] = i < count ? digit[i] + 1 : 1;
        count += i == count;
    }
};

struct Numeral {
    char text[512];
    int length = 0;

    // `style` is one of printf's e, f and g.
    Numeral(double value, char style, int precision, bool shows_plus, bool shows_point) {
        unsigned long bits = __double_as_longlong(value), fraction = bits & ((1ul << 52) - 1);
        int exponent = bits >> 52 & 0x7ff;
        if (bits >> 63 || shows_plus) add(bits >> 63 ? '-' : '+');
        if (exponent == 0x7ff) {
            for (int i = 0; i < 3; ++i) add((fraction ? "nan" : "inf")[i]);
            return;
        }
        Digits digits(exponent ? fraction | 1ul << 52 : fraction, (exponent ? exponent : 1) - 1075);
        int decimals = precision < 0 ? 6 : precision;
        if (style == 'g' && decimals) --decimals;
        digits.round_at(style == 'f' ? -decimals : digits.highest() - decimals);
        int top = digits.highest();
        bool has_exponent = style == 'e' || style == 'g' && (top < -4 || top > decimals);
        int units = has_exponent ? top : 0, last = style == 'f' ? -decimals : top - decimals;
        while (style == 'g' && !shows_point && last < units && !digits.at(last)) ++last;
        for (int place = top > units ? top : units; place >= last; --place) {
            add('0' + digits.at(place));
            if (place == units && (last < units || shows_point)) add('.');
        }
        if (has_exponent) add_exponent(top);
    }
    void add(char letter) {
        if (length < sizeof text) text[length++] = letter;
    }
    void add_exponent(int exponent) {
        int size = exponent < 0 ? -exponent : exponent;
        add('e');
        add(exponent < 0 ? '-' : '+');
        if (size >= 100) add('0' + size / 100);
        add('0' + size / 10 % 10);
        add('0' + size % 10);
    }
    void to_upper_case() {
        for (int i = 0; i < length; ++i) text[i] -= text[i] >= 'a' ? 'a' - 'A' : 0;
    }
};
}  // namespace cppyy_cuda
