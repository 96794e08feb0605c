// Splits PTX into tokens, and reads the types and literals among them.
#pragma once

#include <bit>
#include <cctype>
#include <optional>
#include <string_view>
#include <vector>

#include "faults.h"

using Token = std::string_view;

// An opcode with its modifiers (`ld.global.u64`) and a special register (`%tid.x`) are one token each, whereas
// directives that are written together (`.reg.b32`) come apart. Comments go, and so do the directives that end with
// their line, none of which affects what the code does. The last token is empty.
inline std::vector<Token> tokens_of(std::string_view text) {
    std::vector<Token> tokens;
    auto peek = [&](size_t at) { return at < text.size() ? text[at] : '\0'; };
    auto is_letter = [](unsigned char c) { return isalnum(c) || c == '_' || c == '$' || c == '%'; };
    auto after = [&](std::string_view end, size_t at) {
        return std::min(text.find(end, at), text.size()) + end.size();
    };
    for (size_t at = 0; at < text.size();) {
        size_t start = at;
        char first = text[at++];
        if (isspace(static_cast<unsigned char>(first))) continue;
        if (first == '/' && (peek(at) == '/' || peek(at) == '*')) {
            at = after(peek(at) == '/' ? "\n" : "*/", at + 1);
            continue;
        }
        if (first == '"') at = after("\"", at);
        while (is_letter(first) || first == '.') {
            if (is_letter(peek(at)) || (peek(at) == '.' && first != '.')) ++at;
            else if (peek(at) == ':' && peek(at + 1) == ':') at += 2;
            else break;
        }
        Token token = text.substr(start, at - start);
        if (token == ".loc" || token == ".file" || token == ".version" || token == ".target" ||
            token == ".address_size")
            at = after("\n", at);
        else tokens.push_back(token);
    }
    tokens.emplace_back();
    return tokens;
}

struct Cursor {
    const Token* at;

    Token peek() const { return *at; }
    Token next() {
        if (at->empty()) throw Unsupported{"PTX that ends early"};
        return *at++;
    }
    bool take(Token token) { return *at == token && (++at, true); }
    void expect(Token token) {
        if (!take(token)) throw Unsupported{"PTX with " + std::string(*at) + " in place of " + std::string(token)};
    }
    void skip_past(Token token) {
        while (next() != token) {
        }
    }
    // Skips what is left of a block whose opening brace has been taken.
    void skip_block() {
        for (int depth = 1; depth;) {
            Token token = next();
            depth += (token == "{") - (token == "}");
        }
    }
};

struct Type {
    enum Kind : uint8_t { UNSIGNED, SIGNED, FLOAT, BFLOAT };  // Untyped bits and predicates count as unsigned.
    Kind kind = UNSIGNED;
    uint8_t bits = 64, lanes = 1;  // `f16x2` has two lanes of 16 bits.

    bool is_float() const { return kind >= FLOAT; }
    bool is_signed() const { return kind == SIGNED; }
    Word size() const { return bits * lanes / 8; }
    Word mask() const { return ~Word(0) >> (64 - bits); }

    // Gives the value of a register as this type, in 64 bits. What a register holds above its own width is arbitrary.
    Word extend(Word value) const {
        int unused = 64 - bits * lanes;
        return is_signed() ? Word(int64_t(value << unused) >> unused) : value << unused >> unused;
    }
};

// The name has no dot in front.
inline std::optional<Type> type_named(Token name) {
    if (name == "pred") return Type{Type::UNSIGNED, 1};
    if (name == "f16x2") return Type{Type::FLOAT, 16, 2};
    if (name == "bf16" || name == "bf16x2") return Type{Type::BFLOAT, 16, uint8_t(name == "bf16" ? 1 : 2)};
    if (name.empty() || Token("busf").find(name[0]) == Token::npos) return {};
    Token digits = name.substr(1);
    uint8_t bits = digits == "8" ? 8 : digits == "16" ? 16 : digits == "32" ? 32 : digits == "64" ? 64 : 0;
    if (!bits) return {};
    return Type{name[0] == 's' ? Type::SIGNED : name[0] == 'f' ? Type::FLOAT : Type::UNSIGNED, bits};
}

struct Literal {
    Word bits = 0;
    int float_bits = 0;  // This is 0 for an integer.

    static bool starts_at(const Cursor& cursor) { return cursor.peek() == "-" || isdigit(cursor.peek().data()[0]); }

    static Literal read(Cursor& cursor) {
        bool is_negative = cursor.take("-");
        std::string text(cursor.next());
        char form = text[0] == '0' ? tolower(text[1]) : 0, *end;
        Literal literal;
        if (form == 'f' || form == 'd') literal = {strtoull(&text[2], &end, 16), form == 'f' ? 32 : 64};
        else if (text.find('.') != text.npos) literal = {std::bit_cast<Word>(strtod(text.c_str(), &end)), 64};
        else literal.bits = form == 'b' ? strtoull(&text[2], &end, 2) : strtoull(text.c_str(), &end, 0);
        if (end == text.c_str() || (*end && *end != 'U')) throw Unsupported{"the literal " + text};
        if (is_negative)
            literal.bits = literal.float_bits ? literal.bits ^ Word(1) << (literal.float_bits - 1) : -literal.bits;
        return literal;
    }

    // A literal of one floating type may stand where the other is wanted.
    Word as(Type type) const {
        if (type.kind != Type::FLOAT || type.bits < 32 || type.bits == float_bits) return bits;
        double value = float_bits == 64   ? std::bit_cast<double>(bits)
                       : float_bits == 32 ? std::bit_cast<float>(uint32_t(bits))
                                          : double(int64_t(bits));
        return type.bits == 64 ? std::bit_cast<Word>(value) : std::bit_cast<uint32_t>(float(value));
    }
};

// Reads the `+ 8` or `+ -8` that may follow a name.
inline Word read_offset(Cursor& cursor) {
    Word offset = 0;
    while (cursor.take("+") || cursor.peek() == "-") offset += Literal::read(cursor).bits;
    return offset;
}
