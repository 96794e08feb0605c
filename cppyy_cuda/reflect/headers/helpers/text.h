// C++ text as the Python str that cppyy makes of it: a sequence of code points.
namespace cppyy_cuda_helpers_text {
using cppyy_cuda::If;
using cppyy_cuda::is_same;
template <class C> using IfCharacter = If<is_same<C, char> || is_same<C, signed char> || is_same<C, unsigned char> ||
                                          is_same<C, wchar_t> || is_same<C, char16_t> || is_same<C, char32_t>>;

// A string of one letter converts to a character, and to no other number.
template <class Code, Code code> struct AnyLetter {
    template <class C, class = IfCharacter<C>, class = If<(sizeof(C) >= 4 || code >> 8 * (sizeof(C) % 4) == 0)>>
    operator C() const { return C(code); }
};
// This converts to what a string literal is, and not on to bool.
template <class C> struct OnlyText {
    template <class T, class = If<is_same<T, C>>> operator const T*() const;
};
OnlyText<char> only_text(const char*);

template <class C> unsigned code_of(C c) { return sizeof(C) == 1 ? (unsigned char)c : unsigned(c); }

template <class C> struct Letters {
    const C *at, *stop;
    bool is_done() const { return at == stop; }
    unsigned take() {
        unsigned code = code_of(*at++);
        if (sizeof(C) == 1 && code >= 0xc0) {
            code &= code >= 0xf0 ? 0x07 : code >= 0xe0 ? 0x0f : 0x1f;
            while (!is_done() && (code_of(*at) & 0xc0) == 0x80) code = code << 6 | (code_of(*at++) & 0x3f);
        } else if (sizeof(C) == 2 && code >> 10 == 0x36 && !is_done()) {
            code = 0x10000 + ((code & 0x3ff) << 10 | (code_of(*at++) & 0x3ff));
        }
        return code;
    }
};
struct OneLetter {
    unsigned code;
    bool is_taken;
    bool is_done() const { return is_taken; }
    unsigned take() { return is_taken = true, code; }
};

template <class C, class = IfCharacter<C>> OneLetter letters(C c) { return {code_of(c), false}; }
// cppyy makes an empty string of a null pointer.
template <class C, class = IfCharacter<C>> Letters<C> letters(const C* text) {
    const C* stop = text;
    while (stop && *stop) ++stop;
    return {text, stop};
}
template <class String, class C = typename String::traits_type::char_type> Letters<C> letters(const String& text) {
    return {text.data(), text.data() + text.size()};
}
template <unsigned long N> Letters<char> literal(const char (&text)[N]) { return {text, text + N - 1}; }

template <class A> long count(A text) {
    long n = 0;
    for (; !text.is_done(); text.take()) ++n;
    return n;
}
template <class A, class B> int compare(A a, B b) {
    while (!a.is_done() && !b.is_done())
        if (unsigned x = a.take(), y = b.take(); x != y) return x < y ? -1 : 1;
    return b.is_done() - a.is_done();
}
template <class A, class B> bool startswith(A text, B part) {
    while (!part.is_done())
        if (text.is_done() || text.take() != part.take()) return false;
    return true;
}
template <class A, class B> long find(A text, B part) {
    for (long at = 0;; ++at, text.take()) {
        if (cppyy_cuda_helpers_text::startswith(text, part)) return at;
        if (text.is_done()) return -1;
    }
}
template <class A, class B> long rfind(A text, B part) {
    for (long at = 0, last = -1;; ++at, text.take()) {
        if (cppyy_cuda_helpers_text::startswith(text, part)) last = at;
        if (text.is_done()) return last;
    }
}
template <class A, class B> bool endswith(A text, B part) {
    long at = cppyy_cuda_helpers_text::rfind(text, part);
    return at >= 0 && at == cppyy_cuda_helpers_text::count(text) - cppyy_cuda_helpers_text::count(part);
}

// A char has room for Latin-1, as in cppyy.
template <class C> C as_character(unsigned code) {
    if (code_of(C(code)) != code) cppyy_cuda::fail("a letter of this text does not fit in one character", __FILE__, __LINE__);
    return C(code);
}
template <class C> C letter_at(Letters<C> text, long index) {
    if (index < 0) index += cppyy_cuda_helpers_text::count(text);
    for (; index > 0 && !text.is_done(); --index) text.take();
    // C code reads the terminator to find the end.
    if (index != 0) cppyy_cuda::fail("string index out of range", __FILE__, __LINE__);
    return text.is_done() ? C() : as_character<C>(text.take());
}
template <class C> struct LetterCursor {
    Letters<C> rest;
    C letter;
    bool next() { return !rest.is_done() && (letter = as_character<C>(rest.take()), true); }
    C item() const { return letter; }
};
template <class C> LetterCursor<C> cursor(Letters<C> text) { return {text, C()}; }

template <class A> long to_integer(A text) {
    long value = 0, sign = 1, digits = 0;
    bool is_valid = true;
    for (bool is_first = true; !text.is_done(); is_first = false) {
        unsigned code = text.take();
        if (is_first && (code == '-' || code == '+')) sign = code == '-' ? -1 : 1;
        else if (code - '0' < 10 && ++digits < 19) value = 10 * value + (code - '0');
        else is_valid = false;
    }
    if (!is_valid || !digits) cppyy_cuda::fail("int() of text takes a sign and digits: ord() gives a letter's code", __FILE__, __LINE__);
    return sign * value;
}

// Python prints this as UTF-8.
struct Encoded {
    char bytes[5];
    const char* c_str() const { return bytes; }
};
inline Encoded encoded(unsigned code) {
    Encoded text = {};
    int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    text.bytes[0] = more ? char(0xff80 >> more | code >> 6 * more) : char(code);
    for (int i = 1; i <= more; ++i) text.bytes[i] = char(0x80 | (code >> 6 * (more - i) & 0x3f));
    return text;
}
}  // namespace cppyy_cuda_helpers_text
