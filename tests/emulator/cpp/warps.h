// Instructions that threads carry out together: barriers, shuffles, votes and reductions.
//
// A thread that reaches one offers its operand and waits. Between turns, the scheduler calls the two `release_`
// functions, which find the groups that are complete and give each member its result. Threads that have ended are not
// waited for.
#pragma once

#include <span>

#include "integers.h"

// The lanes that take part in one operation, and what each has offered.
struct Warp {
    uint32_t members = 0;
    Word offered[32];

    template <class Test>
    uint32_t lanes_where(Test test) const {
        uint32_t lanes = 0;
        for (int lane = 0; lane < 32; ++lane) lanes |= uint32_t(members >> lane & 1 && test(offered[lane])) << lane;
        return lanes;
    }
};

// The mask of lanes to wait for is operand 4, and the value is operand 1.
inline void join_warp_operation(const Instruction& i, Word* r, Thread& thread) {
    thread.offered = r[i.operands[1]], thread.state = Thread::IN_WARP_OPERATION;
}

inline void finish_shuffle(const Instruction& i, Word* r, int lane, const Warp& warp) {
    enum { UP, DOWN, BUTTERFLY, INDEX };
    int b = r[i.operands[2]] & 31, clamp = r[i.operands[3]] & 31, segment = r[i.operands[3]] >> 8 & 31;
    int first = lane & segment, bound = first | (clamp & ~segment);
    int source = i.variant == UP          ? lane - b
                 : i.variant == DOWN      ? lane + b
                 : i.variant == BUTTERFLY ? lane ^ b
                                          : first | (b & ~segment);
    bool is_in_range = i.variant == UP ? source >= bound : source <= bound;
    if (!is_in_range) source = lane;
    r[i.operands[0]] = warp.members >> source & 1 ? warp.offered[source] : POISON_WORD;
    r[i.operands[5]] = is_in_range;
}

inline void finish_vote(const Instruction& i, Word* r, int, const Warp& warp) {
    uint32_t ayes = warp.lanes_where([](Word offered) { return offered & 1; });
    Word results[] = {ayes == warp.members, ayes != 0, ayes == warp.members || !ayes, ayes};
    r[i.operands[0]] = results[i.variant];
}

inline void finish_match(const Instruction& i, Word* r, int lane, const Warp& warp) {
    uint32_t alike = warp.lanes_where([&](Word offered) { return i.type.extend(offered ^ warp.offered[lane]) == 0; });
    r[i.operands[0]] = !i.variant || alike == warp.members ? alike : 0;
    r[i.operands[5]] = alike == warp.members;
}

inline void finish_reduction(const Instruction& i, Word* r, int lane, const Warp& warp) {
    Word a = i.type.extend(warp.offered[lane]);
    for (int other = 0; other < 32; ++other) {
        if (other == lane || !(warp.members >> other & 1)) continue;
        Word b = i.type.extend(warp.offered[other]);
        Word results[] = {a + b, is_less(i.type, a, b) ? a : b, is_less(i.type, a, b) ? b : a, a & b, a | b, a ^ b};
        a = results[i.variant];
    }
    r[i.operands[0]] = a;
}

inline void finish_active_mask(const Instruction& i, Word* r, int, const Warp& warp) {
    r[i.operands[0]] = warp.members;
}

// Gives whether it released any thread.
inline bool release_warp_operations(std::span<Thread> lanes) {
    bool has_released = false;
    for (Thread& leader : lanes) {
        if (leader.state != Thread::IN_WARP_OPERATION) continue;
        const Instruction& i = leader.current();
        // activemask waits for none. It finds those that have come to the same instruction in this turn.
        bool waits = i.finish != finish_active_mask, is_complete = true;
        uint32_t mask = waits ? leader.registers[i.operands[4]] : ~0u;
        Warp warp;
        for (size_t lane = 0; lane < lanes.size(); ++lane) {
            Thread& other = lanes[lane];
            if (!(mask >> lane & 1) || other.state == Thread::ENDED) continue;
            bool is_here = other.state == Thread::IN_WARP_OPERATION &&
                           (waits ? other.current().finish == i.finish &&
                                        uint32_t(other.registers[other.current().operands[4]]) == mask
                                  : other.next == leader.next);
            if (is_here) warp.members |= 1u << lane, warp.offered[lane] = other.offered;
            else if (waits) is_complete = false;
        }
        for (size_t lane = 0; is_complete && lane < lanes.size(); ++lane) {
            if (!(warp.members >> lane & 1)) continue;
            i.finish(lanes[lane].current(), lanes[lane].registers, lane, warp);
            lanes[lane].state = Thread::READY, has_released = true;
        }
    }
    return has_released;
}

// A barrier's operands are its result, its number, the count of threads or ZERO for all, and a predicate.
inline bool release_barriers(std::span<Thread> threads) {
    auto number_of = [](const Thread& thread) { return thread.registers[thread.current().operands[1]] % 16; };
    uint32_t living = 0, waiting[16] = {}, ayes[16] = {};
    for (Thread& thread : threads) {
        living += thread.state != Thread::ENDED;
        if (thread.state == Thread::AT_BARRIER)
            ++waiting[number_of(thread)], ayes[number_of(thread)] += thread.offered & 1;
    }
    bool has_released = false;
    for (Thread& thread : threads) {
        if (thread.state != Thread::AT_BARRIER) continue;
        const Instruction& i = thread.current();
        uint32_t number = number_of(thread), count = thread.registers[i.operands[2]];
        if (waiting[number] < (count ? std::min(count, living) : living)) continue;
        Word results[] = {ayes[number], ayes[number] == waiting[number], ayes[number] != 0};
        thread.registers[i.operands[0]] = results[i.variant];
        thread.state = Thread::READY, has_released = true;
    }
    return has_released;
}

inline Handler decode_barrier(Statement& s) {
    s.take("cta"), s.take("aligned");
    Register* operands = s.instruction.operands;
    bool reduces = s.need_one_of({"sync", "red"});
    operands[0] = reduces ? s.register_of(s.operand(0), {}) : DISCARD;
    operands[1] = s.register_of(s.operand(reduces), {});
    if (s.operands.size() == (reduces ? 4 : 2)) operands[2] = s.register_of(s.operands[reduces + 1], {});
    if (reduces)
        s.instruction.variant = s.need_one_of({"popc", "and", "or"}),
        operands[3] = s.register_of(s.operands.back(), {});
    return [](const Instruction& i, Word* r, Thread& thread) {
        thread.offered = r[i.operands[3]], thread.state = Thread::AT_BARRIER;
    };
}

inline Handler decode_collective(Statement& s) {
    Token op = s.opcode;
    Instruction& i = s.instruction;
    if (op == "activemask") return s.bind(1), i.finish = finish_active_mask, join_warp_operation;
    size_t count = 3;
    if (op == "bar" && s.take("warp")) count = 1, i.finish = [](const Instruction&, Word*, int, const Warp&) {};
    else if (op == "bar" || op == "barrier") return decode_barrier(s);
    else if (op == "shfl")
        count = 5, i.variant = s.need_one_of({"up", "down", "bfly", "idx"}), i.finish = finish_shuffle;
    else if (op == "vote") i.variant = s.need_one_of({"all", "any", "uni", "ballot"}), i.finish = finish_vote;
    else if (op == "match") i.variant = s.need_one_of({"any", "all"}), i.finish = finish_match;
    else if (op == "redux" && !i.type.is_float())
        i.variant = s.need_one_of({"add", "min", "max", "and", "or", "xor"}), i.finish = finish_reduction;
    else return nullptr;
    s.need_one_of({"sync"});
    s.split_results();
    s.bind(count);
    i.operands[4] = i.operands[count - 1];
    return join_warp_operation;
}
