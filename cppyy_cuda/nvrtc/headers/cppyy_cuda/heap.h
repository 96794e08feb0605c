// `malloc` and `free` from blocks of the thread's own. link/passes/heap.py compiles this, and links it to the kernel.
//
// A small object comes from the thread's free list of its size class, or else from the end of its current block, with
// no atomic. A large one has a block to itself. Blocks are runs of pages from page_pool.h.
//
// When a thread ends or stops, all its blocks go back to the pool, unless it has published a pointer. Then each block
// stays until the last object in it is freed, by whatever thread. For that a block has a count, from which every other
// thread's `free` subtracts one, and to which the owner, as it ends, adds the objects that it has not freed itself. The
// count is negative or untouched before that, so whoever brings it to zero is the last user, and releases the block.
#pragma once
#include <cppyy_cuda/page_pool.h>

// A kernel takes as many registers as the hungriest function that it may call. With no limit these would take over 100,
// and no kernel that allocates could run in blocks of 1,024 threads. The limit is the least that `max_registers` can set.
#define CPPYY_CUDA_SLOW_PATH __device__ __noinline__ __local_maxnreg__(24)

namespace cppyy_cuda::heap {
constexpr unsigned SMALL_CLASSES = 22, LARGE = SMALL_CLASSES, MOST_SMALL_BYTES = 2048, MOST_FIRST_PAGES = 8;
constexpr unsigned SERIAL_COUNTERS = 1024, MOST_BLOCKS_SEARCHED = 32;
constexpr Word REALIGNED = 2;

// This comes before each object.
struct alignas(16) Header {
    union {
        Word owner;         // A live object has its thread's serial number, which is odd.
        Header* next_free;  // A free one is in a list.
    };
    unsigned offset;  // The block starts this many bytes earlier. If the owner is REALIGNED, the true header does.
    unsigned size_class;
};

struct alignas(16) Block {
    Block *next, *previous;  // The owner has its blocks in a list.
    const Pool* pool;
    unsigned first_page, pages;
    unsigned used;  // Headers lie one after another in this many bytes. The owner sets it once it adds no more.
    int count;
};

// There is one of these in a CUDA context.
struct Heap {
    Pool* volatile pool;
    Word serials[SERIAL_COUNTERS];
};

// This is in the kernel's stack frame.
struct alignas(16) Thread {
    Header* free_lists[SMALL_CLASSES];
    char *cursor, *limit;  // These bound the unused end of the current block.
    Word pool_start, pool_bytes;
    Word serial;
    Block *current, *blocks;
    const Pool* pool;  // A thread keeps to the pool of its first block.
    unsigned claims, has_published;
};
static_assert(sizeof(Thread) == CPPYY_CUDA_THREAD_BYTES);
}  // namespace cppyy_cuda::heap

extern "C" {
// This stays null in a cubin that the user loads and launches, which then allocates from CUDA's own heap.
__device__ cppyy_cuda::heap::Heap* cppyy_cuda_heap;
// The kernel's frame has the same local address in every thread, so one word tells all functions where `Thread` is.
__device__ size_t cppyy_cuda_heap_thread_at;
}

namespace cppyy_cuda::heap {
// With `__cvta_local_to_generic` in place of the assembly, NVRTC 12.9 and 13.0 never finish compiling this file.
__device__ inline Thread& this_thread() {
    Thread* thread;
    asm("cvta.local.u64 %0, %1;" : "=l"(thread) : "l"(cppyy_cuda_heap_thread_at));
    return *thread;
}

template <class T> __device__ T* in_global_memory(T* pointer) {
    return (T*)__cvta_global_to_generic((size_t)pointer);
}

// Sizes include the header. The classes go in steps of 16 bytes up to 256, and then two to each doubling.
// Steps of 32 would start each object at a sector of the cache, but the larger footprint costs more than that saves.
__device__ inline unsigned class_of(unsigned bytes) {
    if (bytes <= 256) return (bytes - 1) / 16;
    unsigned log = 31 - __clz(bytes - 1);
    return 2 * log + ((bytes - 1) >> (log - 1) & 1);
}
__device__ inline unsigned bytes_of(unsigned size_class) {
    return size_class < 16 ? 16 * size_class + 16 : (3 + size_class % 2) << (size_class / 2 - 1);
}

__device__ inline Block* block_of(Header* header) { return (Block*)((char*)header - header->offset); }
__device__ inline Word pages_for(Word bytes) { return (bytes + PAGE - 1) / PAGE; }

__device__ inline void release(Block* block) {
    release_pages(*block->pool, block->first_page, block->first_page + block->pages);
}

// Changes a block's count, and releases the block if that is then zero. The caller may not touch it again.
__device__ inline void add_to_count(Block* block, int change) {
    int before;
    asm volatile("atom.acq_rel.gpu.add.s32 %0, [%1], %2;" : "=r"(before) : "l"(&block->count), "r"(change) : "memory");
    if (before + change == 0) release(block);
}

[[noreturn]] __device__ __noinline__ void run_out() {
    fail("the heap is exhausted: give it more memory with cppyy_cuda.configure(heap=bytes)", "malloc", 1);
}

__device__ inline void join_pool(Thread& thread, Seat seat) {
    thread.pool = cppyy_cuda_heap->pool;
    thread.pool_start = Word(thread.pool->memory), thread.pool_bytes = thread.pool->pages * PAGE;
    unsigned counter = seat.place % SERIAL_COUNTERS;
    thread.serial = (atomicAdd(&cppyy_cuda_heap->serials[counter], 1) * SERIAL_COUNTERS + counter) * 2 + 1;
}

// Blocks for small objects double in size. The first is smaller if the pool could not give one to every thread.
__device__ inline unsigned pages_of_next_block(const Thread& thread, Seat seat) {
    unsigned share = unsigned(thread.pool->pages) / seat.count / 2;
    if (!thread.current) return min(share, MOST_FIRST_PAGES);
    return min(min(2 * thread.current->pages, share / 4), MOST_PAGES_OF_A_SMALL_RUN);
}

__device__ inline void close_current_block(Thread& thread) {
    if (thread.current) thread.current->used = thread.cursor - (char*)thread.current;
}

CPPYY_CUDA_SLOW_PATH void* allocate_in_new_block(size_t size) {
    if (!cppyy_cuda_heap || !cppyy_cuda_heap->pool) {
        void* object = malloc(size);
        if (!object) fail("the device heap is exhausted: raise CU_LIMIT_MALLOC_HEAP_SIZE with cuCtxSetLimit", "malloc", 1);
        return object;
    }
    Thread& thread = this_thread();
    Seat own_seat = seat();
    if (!thread.pool) join_pool(thread, own_seat);
    const Pool& pool = *thread.pool;
    if (size > thread.pool_bytes) run_out();
    bool is_small = size <= MOST_SMALL_BYTES - sizeof(Header);
    unsigned size_class = is_small ? class_of(size + sizeof(Header)) : LARGE;
    Word bytes = sizeof(Block) + (is_small ? bytes_of(size_class) : sizeof(Header) + size);
    unsigned least = pages_for(bytes), pages = is_small ? max(least, pages_of_next_block(thread, own_seat)) : least, first;
    if (least > pool.pages) run_out();
#pragma unroll 1
    for (; (first = claim_pages(pool, pages, own_seat, thread.claims++)) == NO_PAGE; pages = max(pages / 4, least))
        if (pages == least) run_out();

    Block* block = in_global_memory((Block*)(pool.memory + Word(first) * PAGE));
    *block = {thread.blocks, nullptr, &pool, first, pages, sizeof(Block) + sizeof(Header), 0};
    if (thread.blocks) thread.blocks->previous = block;
    thread.blocks = block;
    if (is_small) {
        close_current_block(thread);
        thread.current = block, thread.cursor = (char*)block + bytes, thread.limit = (char*)block + pages * PAGE;
    }
    Header* header = (Header*)(block + 1);
    *header = {{thread.serial}, sizeof(Block), size_class};
    return header + 1;
}

// Gives the header of a live object, or null if the pointer is into no pool.
__device__ inline Header* header_of(void* object) {
    const Pool* pool = cppyy_cuda_heap ? cppyy_cuda_heap->pool : nullptr;
    while (pool && Word(object) - Word(pool->memory) >= pool->pages * PAGE) pool = pool->older;
    if (!pool) return nullptr;
    Header* header = (Header*)object - 1;
    if (header->owner == REALIGNED) header = (Header*)((char*)header - header->offset);
    if (header->owner % 2 == 0) fail("memory was freed twice, or was not allocated", "free", 1);
    return header;
}

__device__ inline void add_to_free_list(Thread& thread, Header* header, unsigned size_class) {
    header->next_free = thread.free_lists[size_class];
    thread.free_lists[size_class] = header;
}

CPPYY_CUDA_SLOW_PATH void free_in_general(void* object) {
    Thread& thread = this_thread();
    Header* header = header_of(object);
    if (!header) return free(object);  // Exported code, or a kernel with files in `link=`, may have allocated it.
    Block* block = block_of(header);
    if (header->owner != thread.serial) return add_to_count(block, -1);
    if (header->size_class != LARGE) return add_to_free_list(thread, header, header->size_class);
    header->owner = 0;
    if (block->next) block->next->previous = block->previous;
    if (block->previous) block->previous->next = block->next;
    else thread.blocks = block->next;
    release(block);
}

// Leaves a block to whoever frees its last object. The pages at its end that no object has go back at once.
__device__ inline void abandon(Block* block, Word serial) {
    int live = 0;
    bool is_large = false;
#pragma unroll 1
    for (unsigned at = sizeof(Block); at < block->used;) {
        Header* header = (Header*)((char*)block + at);
        live += header->owner == serial, is_large = header->size_class == LARGE;
        at += bytes_of(header->size_class);
    }
    if (unsigned kept = pages_for(block->used); live && !is_large) {
        release_pages(*block->pool, block->first_page + kept, block->first_page + block->pages);
        block->pages = kept;
    }
    add_to_count(block, live);
}

CPPYY_CUDA_SLOW_PATH void note_address_stored_at(Word address) {
    Thread& thread = this_thread();
    Block* block = thread.blocks;
#pragma unroll 1
    for (unsigned searched = 0; block && searched < MOST_BLOCKS_SEARCHED; ++searched, block = block->next)
        if (address - Word(block) < Word(block->pages) * PAGE) return;
    thread.has_published = 1;
}
}  // namespace cppyy_cuda::heap

extern "C" {
using namespace cppyy_cuda::heap;

// The kernel calls this first. `at` is the local address of room for a `Thread`.
__device__ void cppyy_cuda_heap_begin(size_t at, unsigned has_published) {
    if (cppyy_cuda_heap_thread_at != at) cppyy_cuda_heap_thread_at = at;
    Thread& thread = *(Thread*)__cvta_local_to_generic(at);
    thread = {};
    thread.has_published = has_published;
}

// A thread calls this last, whether it returns from the kernel or stops.
__device__ __noinline__ void cppyy_cuda_heap_end() {
    Thread& thread = this_thread();
    if (thread.has_published) close_current_block(thread);
#pragma unroll 1
    for (Block *block = thread.blocks, *next; block; block = next) {
        next = block->next;
        if (thread.has_published) abandon(block, thread.serial);
        else release(block);
    }
}

// The write barrier, which comes before each store that may publish a pointer: see link/passes/write_barriers.py.
//
// A pointer that is stored in parts is known by its upper part, and one with a tag by its lower 48 bits. If the value
// `may_be_encoded`, any but a small number counts.
__device__ void cppyy_cuda_heap_note_store(Word address, Word value, unsigned width, unsigned may_be_encoded) {
    Thread& thread = this_thread();
    constexpr Word ADDRESS_BITS = (Word(1) << 48) - 1;
    unsigned shift = width == 8 ? 0 : width == 1 ? 40 : 32;
    Word first = thread.pool_start & ADDRESS_BITS, last = first + thread.pool_bytes;
    bool is_address = (value & ADDRESS_BITS) - (first >> shift) <= (last >> shift) - (first >> shift);
    if (!(is_address || (may_be_encoded && value + (Word(1) << 32) >= Word(1) << 33))) return;
    unsigned is_local;
    asm("{ .reg .pred is_local; isspacep.local is_local, %1; selp.u32 %0, 1, 0, is_local; }" : "=r"(is_local) : "l"(address));
    if (!is_local && thread.blocks && !thread.has_published) note_address_stored_at(address);
}

__device__ void* cppyy_cuda_heap_malloc(size_t size) {
    size += !size;
    if (size <= MOST_SMALL_BYTES - sizeof(Header)) {
        Thread& thread = this_thread();
        unsigned size_class = class_of(size + sizeof(Header));
        if (Header* header = thread.free_lists[size_class]) {
            thread.free_lists[size_class] = in_global_memory(header)->next_free;
            in_global_memory(header)->owner = thread.serial;
            return header + 1;
        }
        if (char* at = thread.cursor; bytes_of(size_class) <= unsigned(thread.limit - at)) {
            thread.cursor = at + bytes_of(size_class);
            Word offset_and_class = unsigned(at - (char*)thread.current) | Word(size_class) << 32;
            *in_global_memory((ulonglong2*)at) = {thread.serial, offset_and_class};
            return at + sizeof(Header);
        }
    }
    return allocate_in_new_block(size);
}

__device__ void cppyy_cuda_heap_free(void* object) {
    Thread& thread = this_thread();
    if (Word(object) - thread.pool_start < thread.pool_bytes) {
        Header* at = in_global_memory((Header*)object - 1);
        Header header = *at;
        if (header.owner == thread.serial && header.size_class != LARGE) return add_to_free_list(thread, at, header.size_class);
    }
    if (object) free_in_general(object);
}

// As in glibc, a size of zero frees the object. An object grows by at least a quarter, so many small steps are cheap.
__device__ __noinline__ void* cppyy_cuda_heap_realloc(void* object, size_t size) {
    if (!object) return cppyy_cuda_heap_malloc(size);
    if (!size) return cppyy_cuda_heap_free(object), nullptr;
    Header* header = header_of(object);
    if (!header) cppyy_cuda::fail("the memory to resize is not from this kernel's heap", "realloc", 1);
    char* end = (char*)header + bytes_of(header->size_class);
    if (header->size_class == LARGE) end = (char*)block_of(header) + Word(block_of(header)->pages) * PAGE;
    size_t room = end - (char*)object;
    if (size <= room && (size > room / 2 || header->size_class != LARGE)) return object;
    auto* moved = (ulonglong2*)cppyy_cuda_heap_malloc(size > room ? max(size, room + room / 4) : size);
#pragma unroll 1
    for (size_t at = 0; at * sizeof *moved < min(size, room); ++at) moved[at] = ((ulonglong2*)object)[at];
    cppyy_cuda_heap_free(object);
    return moved;
}

__device__ __noinline__ void* cppyy_cuda_heap_aligned_alloc(size_t alignment, size_t size) {
    if (alignment <= sizeof(Header)) return cppyy_cuda_heap_malloc(size);
    if (!cppyy_cuda_heap) cppyy_cuda::fail("CUDA's own heap cannot align to more than 16 bytes", "aligned_alloc", 1);
    if (alignment > 1u << 31 || size + 2 * alignment < size) run_out();
    alignment = size_t(1) << (32 - __clz(unsigned(alignment - 1)));
    char* start = (char*)cppyy_cuda_heap_malloc(size + alignment);
    unsigned offset = -Word(start) & (alignment - 1);
    if (offset) ((Header*)(start + offset))[-1] = {{REALIGNED}, offset, 0};
    return start + offset;
}
}
