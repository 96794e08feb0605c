// The state of a running launch, of its blocks and of their threads, and the memory that a thread can reach.
#pragma once

#include <array>

#include "module.h"

using Extent = std::array<unsigned, 3>;

inline Word volume(const Extent& extent) { return Word(extent[0]) * extent[1] * extent[2]; }

inline Extent position_in(const Extent& extent, Word index) {
    return {unsigned(index % extent[0]), unsigned(index / extent[0] % extent[1]),
            unsigned(index / extent[0] / extent[1])};
}

// These are what cuCtxSetLimit sets, with CUDA's defaults.
struct Limits {
    Word stack = 1024, printf_buffer = 1 << 20, heap = 8 << 20;
};

struct Launch {
    Function* kernel;
    Extent grid, block;
    Word dynamic_shared_size;
    bool is_cooperative;
    std::vector<char> parameters;
    Limits limits;
    Word grid_workspace = 0;  // A cooperative launch's barrier counts here.
};

struct Block;

// A thread's stack grows down from STACK_TOP, which is the same local address in every thread, as on a GPU. Parameters
// are in registers on a GPU, so here they lie apart from the stack, and grow up from PARAMETERS_START.
constexpr Word STACK_TOP = WINDOW_SIZE - 1024, PARAMETERS_START = 1024;

struct Frame {
    Function* function;
    size_t first_register;
    Word callers_stack_pointer;
    const Instruction* return_to;
    const Call* call;
};

struct Thread {
    enum State : uint8_t { RUNNING, READY, AT_BARRIER, IN_WARP_OPERATION, ENDED };
    static constexpr int BRANCHES_IN_A_TURN = 4096;

    State state = READY;
    bool carry = false;
    int branches_left = 0;
    const Instruction* next = nullptr;
    Word* registers = nullptr;  // These are the running function's.
    Block* block = nullptr;
    unsigned index = 0;  // This is its place in the block.
    Word offered = 0;    // This is its operand of the barrier or warp operation at which it waits.
    Word stack_pointer = STACK_TOP;
    std::vector<Frame> frames;
    std::vector<Word> all_registers;
    std::vector<unsigned char> stack, parameters;  // The end of `stack` is STACK_TOP.

    const Instruction& current() const { return next[-1]; }
    Function& function() const { return *frames.back().function; }

    // Takes poisoned bytes from the stack, and gives their local address.
    Word push(Word size, Word alignment) {
        if (size > stack_pointer - WINDOW_SIZE / 2) throw Fault{ILLEGAL_ADDRESS, "the stack overflowed"};
        Word old = stack_pointer;
        stack_pointer = (old - size) & -alignment;
        if (Word depth = STACK_TOP - stack_pointer; depth > stack.size())
            stack.insert(stack.begin(), std::max(depth - stack.size(), stack.size()), POISON);
        std::fill(stack.end() - (STACK_TOP - stack_pointer), stack.end() - (STACK_TOP - old), POISON);
        return stack_pointer;
    }

    // Gives the host's address of these bytes, or faults if they are misaligned or not all within one live object.
    inline char* access(Space space, Word address, Word size);
};

struct Block {
    const Launch* launch;
    Extent position;
    std::vector<Thread> threads;
    std::vector<unsigned char> static_shared, dynamic_shared;
};

// Turns a generic address into one of the space that it lies in.
inline Space resolve(Word& address) {
    if (address - LOCAL_WINDOW < WINDOW_SIZE) return address -= LOCAL_WINDOW, Space::LOCAL;
    if (address - SHARED_WINDOW < WINDOW_SIZE) return address -= SHARED_WINDOW, Space::SHARED;
    return Space::GLOBAL;
}

inline char* Thread::access(Space space, Word address, Word size) {
    auto within = [&](std::vector<unsigned char>& bytes, Word start) {
        Word offset = uint32_t(address) - start;
        return offset < bytes.size() && size <= bytes.size() - offset ? reinterpret_cast<char*>(&bytes[offset])
                                                                      : nullptr;
    };
    if (space == Space::GENERIC) space = resolve(address);
    char* bytes = nullptr;
    if (space == Space::GLOBAL) {
        if (Allocation* allocation = memory.find(address, size)) bytes = allocation->at(address);
    } else if (space == Space::LOCAL) {
        bytes = uint32_t(address) >= stack_pointer ? within(stack, STACK_TOP - stack.size())
                                                   : within(parameters, PARAMETERS_START);
    } else if (uint32_t(address) >= DYNAMIC_SHARED_START) {
        bytes = within(block->dynamic_shared, DYNAMIC_SHARED_START);
    } else {
        // A function's own variables are known only once it has been decoded.
        block->static_shared.resize(function().module->static_shared_size, POISON);
        bytes = within(block->static_shared, STATIC_SHARED_START);
    }
    if (bytes && address % size == 0) [[likely]]
        return bytes;
    std::string what = "an access of " + std::to_string(size) + " bytes at " + hexadecimal(address) + ", ";
    if (bytes) throw Fault{MISALIGNED_ADDRESS, what + "which is misaligned"};
    if (space == Space::GLOBAL) throw Fault{ILLEGAL_ADDRESS, what + memory.describe(address)};
    throw Fault{ILLEGAL_ADDRESS,
                what + (space == Space::LOCAL ? "outside the stack" : "outside the block's shared memory")};
}
