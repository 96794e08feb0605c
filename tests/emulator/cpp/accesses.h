// Loads, stores and atomics.
//
// Only one thread runs at a time, so memory is sequentially consistent and fences do nothing. A thread ends its turn
// after each atomic and each load by which threads may signal, so that those of different threads interleave.
#pragma once

#include "floats.h"
#include "moves.h"

// The base of the address is the last operand.
inline void bind_address(Statement& s, const Operand& address) {
    s.instruction.space = take_space(s);
    std::tie(s.instruction.operands[5], s.instruction.immediate) = s.base_and_offset(address);
    if (s.instruction.space == Space::GENERIC && address.kind == Operand::SYMBOL &&
        address.symbol.kind != Symbol::GLOBAL)
        s.instruction.immediate += address.symbol.kind == Symbol::SHARED ? SHARED_WINDOW : LOCAL_WINDOW;
}

// Takes the hints for caches and the modifiers that order memory. Gives whether it took any of the latter.
inline bool take_ordering(Statement& s) {
    std::erase_if(s.modifiers,
                  [](Token modifier) { return modifier.starts_with("L1::") || modifier.starts_with("L2::"); });
    s.take_one_of({"ca", "cg", "cs", "lu", "cv", "wb", "wt"}), s.take("nc"), s.take("weak");
    s.take_one_of({"cta", "cluster", "gpu", "sys"});
    return s.take_one_of({"volatile", "relaxed", "acquire", "release", "acq_rel"}) >= 0;
}

template <class Element, bool ends_turn>
void load(const Instruction& i, Word* r, Thread& thread) {
    const char* bytes = thread.access(i.space, r[i.operands[5]] + i.immediate, sizeof(Element) * i.variant);
    for (int index = 0; index < i.variant; ++index) {
        Element value;
        memcpy(&value, bytes + index * sizeof value, sizeof value);
        r[i.operands[index]] = i.type.extend(value);
    }
    if (ends_turn) thread.state = Thread::READY;
}

template <class Element>
void store(const Instruction& i, Word* r, Thread& thread) {
    char* bytes = thread.access(i.space, r[i.operands[5]] + i.immediate, sizeof(Element) * i.variant);
    for (int index = 0; index < i.variant; ++index)
        memcpy(bytes + index * sizeof(Element), &r[i.operands[index]], sizeof(Element));
}

inline Handler decode_load_or_store(Statement& s, bool loads) {
    bool is_ordered = take_ordering(s);
    const Operand& values = s.operand(!loads);
    size_t count = 1 << (1 + s.take_one_of({"v2", "v4"}));
    if (s.operands.size() != 2 || count != std::max<size_t>(values.elements.size(), 1)) s.unsupported();
    s.instruction.variant = count;
    for (size_t index = 0; index < count; ++index)
        s.instruction.operands[index] =
            s.register_of(values.kind == Operand::LIST ? values.elements[index] : values, s.instruction.type);
    bind_address(s, s.operand(loads));
    auto of = [&]<class Element>(Element) -> Handler {
        return !loads ? store<Element> : is_ordered ? load<Element, true> : load<Element, false>;
    };
    Word size = s.instruction.type.size();
    return size == 8 ? of(Word()) : size == 4 ? of(uint32_t()) : size == 2 ? of(uint16_t()) : of(uint8_t());
}

inline Word atomic_sum(Type type, Word old, Word b) {
    if (!type.is_float()) return old + b;
    if (type.bits == 64) return bits_of(double_of(old) + double_of(b));
    if (type.bits == 32) return flushed(type, bits_of(float_of(flushed(type, old)) + float_of(flushed(type, b))));
    Word sum = 0;
    for (int shift = 0; shift < 16 * type.lanes; shift += 16)
        sum |= rounded(type, value_of(type, old >> shift) + value_of(type, b >> shift), Rounding::NEAREST) << shift;
    return sum;
}

inline void atomic(const Instruction& i, Word* r, Thread& thread) {
    Word address = r[i.operands[5]] + i.immediate, old = 0;
    Space space = i.space == Space::GENERIC ? resolve(address) : i.space;
    if (space == Space::LOCAL) throw Fault{INVALID_ADDRESS_SPACE, "an atomic operation on local memory"};
    char* bytes = thread.access(space, address, i.type.size());
    memcpy(&old, bytes, i.type.size());
    old = i.type.extend(old);
    Word b = i.type.extend(r[i.operands[1]]);
    bool is_below = is_less(i.type, old, b);
    // These are in the order of the names in `decode_atomic`.
    Word results[] = {atomic_sum(i.type, old, b),
                      b,
                      old == b ? r[i.operands[2]] : old,
                      old & b,
                      old | b,
                      old ^ b,
                      is_below ? old : b,
                      is_below ? b : old,
                      is_below ? old + 1 : 0,
                      !old || old > b ? b : old - 1};
    memcpy(bytes, &results[i.variant], i.type.size());
    r[i.operands[0]] = old;
    thread.state = Thread::READY;
}

// `red` is `atom` without a result.
inline Handler decode_atomic(Statement& s, bool has_result) {
    take_ordering(s), s.take("noftz");
    s.instruction.variant = s.need_one_of({"add", "exch", "cas", "and", "or", "xor", "min", "max", "inc", "dec"});
    size_t sources = s.instruction.variant == 2 ? 2 : 1;
    if (s.operands.size() != has_result + 1 + sources || (s.instruction.type.is_float() && s.instruction.variant))
        s.unsupported();
    s.instruction.operands[0] = has_result ? s.register_of(s.operands[0], {}) : DISCARD;
    for (size_t index = 1; index <= sources; ++index)
        s.instruction.operands[index] = s.register_of(s.operands[has_result + index], s.instruction.type);
    bind_address(s, s.operands[has_result]);
    return atomic;
}

inline Handler decode_access(Statement& s) {
    Token op = s.opcode;
    if (op == "ld" || op == "ldu" || op == "st") return decode_load_or_store(s, op != "st");
    if (op == "atom" || op == "red") return decode_atomic(s, op == "atom");
    if (op != "membar" && op != "fence" && op != "prefetch" && op != "prefetchu") return nullptr;
    s.modifiers.clear();
    return [](const Instruction&, Word*, Thread&) {};
}
