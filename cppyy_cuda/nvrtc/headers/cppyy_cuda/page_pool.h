// The pool of pages from which threads claim the blocks of their heaps. launch/heap.py makes it, and heap.h uses it.
//
// A bitmap has a bit for each page. A thread owns a page from the atomic OR that sets its bit, which acquires, to the
// atomic AND that clears it, which releases. So all that one owner did to a page happens before all that the next does.
// No thread waits for another: one that finds a bit set clears those that it has just set, and tries elsewhere, and
// every loop has a bound that no other thread can move.
#pragma once
#include <cppyy_cuda/fail.h>

namespace cppyy_cuda::heap {
using Word = unsigned long long;
constexpr unsigned PAGE = 512, ENTRY_BYTES = 32, NO_PAGE = ~0u;
constexpr unsigned MOST_PAGES_OF_A_SMALL_RUN = 64;

// Only the host writes these members.
struct Pool {
    Pool* older;  // A pool that was replaced stays for as long as it may have published memory.
    Word* bits;
    char* table;   // It has ENTRY_BYTES for each page, which belong to the page's owner.
    char* memory;  // This is a multiple of PAGE.
    Word pages;
};

// Gives the bits, in the word of the page `at`, of the pages from there up to `end`.
__device__ inline Word mask_of(unsigned at, unsigned end) {
    return (end - at >= 64 ? ~Word(0) : (Word(1) << (end - at)) - 1) << at % 64;
}
__device__ inline unsigned next_word(unsigned at) { return (at | 63) + 1; }

__device__ inline void clear_bits(Word* word, Word mask) {
    asm volatile("red.release.gpu.and.b64 [%0], %1;" ::"l"(word), "l"(~mask) : "memory");
}

__device__ inline void release_pages(const Pool& pool, unsigned first, unsigned end) {
#pragma unroll 1
    for (unsigned at = first; at < end; at = next_word(at)) clear_bits(pool.bits + at / 64, mask_of(at, end));
}

// Claims all of these pages, or none.
__device__ inline bool try_to_claim(const Pool& pool, unsigned first, unsigned end) {
#pragma unroll 1
    for (unsigned at = first; at < end; at = next_word(at)) {
        Word *word = pool.bits + at / 64, mask = mask_of(at, end), before;
        asm volatile("atom.acquire.gpu.or.b64 %0, [%1], %2;" : "=l"(before) : "l"(word), "l"(mask) : "memory");
        if (before & mask) {
            if (mask & ~before) clear_bits(word, mask & ~before);
            release_pages(pool, first, at);
            return false;
        }
    }
    return true;
}

// Gives the first page from `at` on that is taken, or that is free, or else `end`. The answer is only a hint.
__device__ inline unsigned find_page(const Pool& pool, unsigned at, unsigned end, bool is_taken) {
#pragma unroll 1
    for (; at < end; at = next_word(at)) {
        Word word = *(volatile Word*)(pool.bits + at / 64);
        if (Word matches = (is_taken ? word : ~word) & mask_of(at, end)) return at / 64 * 64 + __ffsll(matches) - 1;
    }
    return end;
}

// Claims the first run of `count` free pages that starts from `at` on and before `end`.
__device__ inline unsigned first_fit(const Pool& pool, unsigned count, unsigned at, unsigned end) {
#pragma unroll 1
    while ((at = find_page(pool, at, end, false)) < end) {
        leave_if_another_failed();
        unsigned taken = find_page(pool, at, at + count, true);
        if (taken == at + count && try_to_claim(pool, at, taken)) return at;
        at = taken == at + count ? taken : taken + 1;
    }
    return NO_PAGE;
}

// The number of a launch's threads that can run at once, and this one's place among them. Both are only hints.
struct Seat {
    unsigned place, count;
};

__device__ inline Seat seat() {
    unsigned processor, processors, warp, warps, lane;
    asm("mov.u32 %0, %%smid; mov.u32 %1, %%nsmid; mov.u32 %2, %%warpid; mov.u32 %3, %%nwarpid; mov.u32 %4, %%laneid;"
        : "=r"(processor), "=r"(processors), "=r"(warp), "=r"(warps), "=r"(lane));
    unsigned resident = processors * warps * 32, in_block = blockDim.x * blockDim.y * blockDim.z;
    Word blocks = Word(gridDim.x) * gridDim.y * gridDim.z;
    if (blocks > resident || blocks * in_block > resident) return {(processor * warps + warp) * 32 + lane, resident};
    unsigned block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    unsigned thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
    return {block * in_block + thread, unsigned(blocks) * in_block};
}

__device__ inline unsigned scrambled(unsigned x) {
    x *= 0x9e3779b1;
    x = (x ^ x >> 15) * 0x85ebca6b;
    return x ^ x >> 13;
}

// Claims a run of pages and gives its first, or NO_PAGE if the pool has no such run.
//
// The pool is taken as an array of runs of this length. A thread first tries the one of its seat, which seldom fails.
// It then probes at random, in a window that doubles, with the lanes of a warp side by side. Small runs count from the
// pool's start and large ones from its end, so that the small do not break up the room for the large. The last resort
// is a search of the whole bitmap. `salt` keeps a thread from probing the same places for each of its blocks.
__device__ inline unsigned claim_pages(const Pool& pool, unsigned count, Seat seat, unsigned salt) {
    unsigned pages = pool.pages, runs = pages / count, window = min(seat.count, runs), run = seat.place;
#pragma unroll 1
    for (unsigned attempt = 1, left = 8; left; ++attempt, left -= window == runs) {
        unsigned first = run % window * count;
        if (count > MOST_PAGES_OF_A_SMALL_RUN) first = pages - count - first;
        if (try_to_claim(pool, first, first + count)) return first;
        if (attempt % 2) window = min(2 * window, runs);
        run = scrambled(scrambled(seat.place / 32 + (attempt << 20)) + salt) + seat.place % 32;
    }
    unsigned start = seat.place % runs * count, end = pages - count + 1, first;
#pragma unroll 1
    while ((first = first_fit(pool, count, start, end)) == NO_PAGE && start) end = start, start = 0;
    return first;
}
}  // namespace cppyy_cuda::heap
