// Runs a launch. A few blocks are resident at a time, and their threads take turns in a fixed order, so every run of a
// launch is the same. A turn lasts until the thread waits, ends, touches memory atomically, or has branched many times.
#pragma once

#include <ctime>
#include <list>

#include "decoder.h"

constexpr Word RESIDENT_THREADS = 1024;
constexpr int MOST_SECONDS = 120;  // This is processor time. Python cannot interrupt a kernel that never ends.

inline std::string position_text(const Extent& position) {
    return "(" + std::to_string(position[0]) + ", " + std::to_string(position[1]) + ", " + std::to_string(position[2]) +
           ")";
}

inline void take_turn(Thread& thread) {
    const Launch& launch = *thread.block->launch;
    if (thread.frames.empty()) std::ranges::copy(launch.parameters, enter(thread, *launch.kernel, nullptr));
    thread.state = Thread::RUNNING, thread.branches_left = Thread::BRANCHES_IN_A_TURN;
    const Instruction* i;
    try {
        do {
            i = thread.next++;
            if ((thread.registers[i->guard] & 1) != i->guard_is_negated) i->run(*i, thread.registers, thread);
        } while (thread.state == Thread::RUNNING);
    } catch (Fault& fault) {
        if (!fault.cause.empty())
            fault.cause += "\n  at " + i->text() + "\n  in " + std::string(thread.function().name) + "\n  by thread " +
                           position_text(position_in(launch.block, thread.index)) + " of block " +
                           position_text(thread.block->position);
        throw;
    }
    if (thread.state == Thread::ENDED) thread = Thread{.state = Thread::ENDED};
}

// Gives each thread that is ready a turn, and gives whether any has run or been released.
inline bool run_round(Block& block) {
    bool has_moved = false, is_in_warp_operation = false, is_at_barrier = false;
    std::span<Thread> threads(block.threads);
    for (Thread& thread : threads) {
        if (thread.state == Thread::READY) take_turn(thread), has_moved = true;
        is_in_warp_operation |= thread.state == Thread::IN_WARP_OPERATION;
        is_at_barrier |= thread.state == Thread::AT_BARRIER;
    }
    for (size_t first = 0; is_in_warp_operation && first < threads.size(); first += 32)
        has_moved |= release_warp_operations(threads.subspan(first, std::min<size_t>(32, threads.size() - first)));
    return (is_at_barrier && release_barriers(threads)) || has_moved;
}

inline void start_block(Block& block, const Launch& launch, Word index) {
    block.launch = &launch, block.position = position_in(launch.grid, index);
    block.dynamic_shared.assign(launch.dynamic_shared_size, POISON);
    block.threads.resize(volume(launch.block));
    for (unsigned place = 0; place < block.threads.size(); ++place)
        block.threads[place].block = &block, block.threads[place].index = place;
}

inline void run_blocks(const Launch& launch) {
    Word count = volume(launch.grid), started = 0;
    Word at_once = launch.is_cooperative ? count : std::max<Word>(RESIDENT_THREADS / volume(launch.block), 2);
    std::list<Block> resident;
    clock_t deadline = clock() + MOST_SECONDS * CLOCKS_PER_SEC;
    for (Word round = 1; started < count || !resident.empty(); ++round) {
        while (started < count && resident.size() < at_once) start_block(resident.emplace_back(), launch, started++);
        resident.remove_if([](Block& block) {
            if (run_round(block)) return false;
            if (std::ranges::all_of(block.threads, [](Thread& thread) { return thread.state == Thread::ENDED; }))
                return true;
            throw Fault{LAUNCH_TIMEOUT,
                        "a deadlock at barriers or warp operations, in block " + position_text(block.position)};
        });
        if (round % 64 == 0 && clock() > deadline)
            throw Fault{LAUNCH_TIMEOUT, "a kernel that has run for " + std::to_string(MOST_SECONDS) + " seconds"};
    }
}

inline void run(Launch launch) {
    note("launch");
    if (launch.is_cooperative) {
        static const Word workspace = memory.allocate(Allocation::VARIABLE, 8).start;
        memset(memory.find(workspace)->bytes, 0, 8);
        launch.grid_workspace = workspace;
    }
    run_blocks(launch);
}
