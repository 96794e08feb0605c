// Moves between registers, the special registers, and conversions between address spaces.
#pragma once

#include <chrono>

#include "integers.h"

constexpr unsigned MULTIPROCESSORS = 2, THREADS_IN_A_MULTIPROCESSOR = 2048;

template <class Read>
Handler reading(Read) {
    return [](const Instruction& i, Word* r, Thread& thread) {
        r[i.operands[0]] = Read{}(thread, *thread.block->launch, i.immediate);
    };
}

// Gives a register that holds a special register's value, if the name is of one.
inline std::optional<Register> special_register(Statement& s, Token name) {
    Word axis = 0;
    if (name.size() > 2 && name[name.size() - 2] == '.') axis = name.back() - 'x', name.remove_suffix(2);
    if (axis > 2) return {};
    auto read = [&](auto how) { return s.computed(reading(how), ZERO, axis); };
    if (name == "%tid")
        return read([](Thread& t, auto& launch, Word axis) { return position_in(launch.block, t.index)[axis]; });
    if (name == "%ntid") return read([](Thread&, auto& launch, Word axis) { return launch.block[axis]; });
    if (name == "%ctaid") return read([](Thread& t, auto&, Word axis) { return t.block->position[axis]; });
    if (name == "%nctaid") return read([](Thread&, auto& launch, Word axis) { return launch.grid[axis]; });
    if (name == "%laneid") return read([](Thread& t, auto&, Word) { return t.index % 32; });
    if (name == "%warpid") return read([](Thread& t, auto&, Word) { return t.index / 32; });
    if (name == "%smid") return read([](Thread& t, auto&, Word) { return t.block->position[0] % MULTIPROCESSORS; });
    if (name == "%lanemask_eq") return read([](Thread& t, auto&, Word) { return 1u << t.index % 32; });
    if (name == "%lanemask_lt") return read([](Thread& t, auto&, Word) { return low_bits(t.index % 32); });
    if (name == "%lanemask_le") return read([](Thread& t, auto&, Word) { return low_bits(t.index % 32 + 1); });
    if (name == "%lanemask_ge") return read([](Thread& t, auto&, Word) { return ~low_bits(t.index % 32); });
    if (name == "%lanemask_gt") return read([](Thread& t, auto&, Word) { return ~low_bits(t.index % 32 + 1); });
    if (name == "%dynamic_smem_size")
        return read([](Thread&, auto& launch, Word) { return launch.dynamic_shared_size; });
    if (name == "%envreg1") return read([](Thread&, auto& launch, Word) { return launch.grid_workspace >> 32; });
    if (name == "%envreg2") return read([](Thread&, auto& launch, Word) { return launch.grid_workspace; });
    if (name == "%clock" || name == "%clock64")
        return read([](Thread&, auto&, Word) { return std::chrono::steady_clock::now().time_since_epoch().count(); });
    if (name == "%globaltimer")
        return read([](Thread&, auto&, Word) { return std::chrono::system_clock::now().time_since_epoch().count(); });
    if (name == "WARP_SZ") return s.new_register(32);
    if (name == "%nsmid") return s.new_register(MULTIPROCESSORS);
    if (name == "%nwarpid") return s.new_register(THREADS_IN_A_MULTIPROCESSOR / 32);
    return {};
}

inline Space take_space(Statement& s) {
    constexpr Space spaces[] = {Space::GENERIC, Space::GLOBAL, Space::GLOBAL, Space::SHARED, Space::SHARED,
                                Space::LOCAL,   Space::LOCAL,  Space::LOCAL,  Space::LOCAL};
    return spaces[1 + s.take_one_of({"global", "const", "shared", "shared::cta", "local", "param", "param::entry",
                                     "param::func"})];
}

// Gives the generic address at which a space begins.
inline Word window_of(Space space) {
    return space == Space::LOCAL ? LOCAL_WINDOW : space == Space::SHARED ? SHARED_WINDOW : 0;
}

// `mov.b64 whole, {low, high}` and its inverse. The whole is the first operand, and the parts follow.
inline Handler decode_packing(Statement& s, bool packs) {
    const auto& parts = s.operand(packs).elements;
    if (parts.size() != 2 && parts.size() != 4) s.unsupported();
    s.instruction.variant = parts.size();
    s.instruction.operands[0] = s.register_of(s.operand(!packs), s.instruction.type);
    for (size_t index = 0; index < parts.size(); ++index)
        s.instruction.operands[1 + index] = s.register_of(parts[index], {});
    if (packs)
        return [](const Instruction& i, Word* r, Thread&) {
            Word width = i.type.size() * 8 / i.variant, whole = 0;
            for (int part = 0; part < i.variant; ++part)
                whole |= (r[i.operands[1 + part]] & low_bits(width)) << part * width;
            r[i.operands[0]] = whole;
        };
    return [](const Instruction& i, Word* r, Thread&) {
        Word width = i.type.size() * 8 / i.variant, whole = r[i.operands[0]];
        for (int part = 0; part < i.variant; ++part) r[i.operands[1 + part]] = whole >> part * width & low_bits(width);
    };
}

inline Handler decode_move(Statement& s) {
    if (s.opcode == "mov") {
        bool packs = s.operand(1).kind == Operand::LIST;
        if (packs || s.operand(0).kind == Operand::LIST) return decode_packing(s, packs);
        return on_registers(s, 1, [](auto&, Word a, Word, Word, Word) { return a; });
    }
    if (s.opcode == "cvta") {
        Word window = window_of(take_space(s));
        s.instruction.immediate = s.take("to") ? -window : window;
        return on_registers(s, 1, [](auto& i, Word a, Word, Word, Word) { return a + i.immediate; });
    }
    if (s.opcode != "isspacep") return nullptr;
    if (s.take_one_of({"const", "param"}) >= 0) s.unsupported();  // These have no addresses of their own here.
    s.instruction.space = take_space(s);
    return on_registers(s, 1, [](auto& i, Word a, Word, Word, Word) { return resolve(a) == i.space; });
}
