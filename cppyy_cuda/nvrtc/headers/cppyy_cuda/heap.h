// `malloc` and `free` from blocks of the thread's own. link/passes/heap.py compiles this, and links it to the kernel.
//
// Blocks are runs of pages from page_pool.h. Objects have no headers, as those would crowd the caches: a table says of
// each page whose it is, and what size its objects have. A small object comes from the thread's free list of its size
// class, or else from the rest of its last page of that class, with no atomic. A large one has a block to itself.
//
// When a thread ends or stops, all its blocks go back to the pool, unless it has published a pointer, that is, stored
// one where another thread or a later kernel may read it. Then each block stays until the last object in it is freed,
// by whatever thread. For that a block has a count, from which every other thread's `free` subtracts one, and to which
// the owner, as it ends, adds the objects that it has not freed itself. The count is negative or untouched before that,
// so whoever brings it to zero is the last user, and releases the block.
#pragma once
#include <cppyy_cuda/page_pool.h>

// A kernel takes as many registers as the hungriest function that it may call. With no limit these would take over 100,
// and no kernel that allocates could run in blocks of 1,024 threads. The limit is the least that `max_registers` can set.
#define CPPYY_CUDA_SLOW_PATH __device__ __noinline__ __local_maxnreg__(24)

namespace cppyy_cuda::heap {
constexpr unsigned SMALL_CLASSES = 12, LARGE = SMALL_CLASSES, MOST_SMALL_BYTES = 2048, MOST_FIRST_PAGES = 8;
constexpr unsigned SERIAL_COUNTERS = 1024, MOST_BLOCKS_SEARCHED = 32;

// This is the entry of a page at which objects start, and of no other page.
struct alignas(16) Tag {
    Word owner;      // This is the serial number of the block's thread, which is never 0.
    unsigned block;  // A block is known by the number of its first page.
    unsigned size_class;
};

// This is the entry of a block's first page.
struct alignas(16) Block {
    unsigned next, previous;  // The owner has its blocks in a list.
    unsigned pages;
    int count;
};

struct Entry {
    Tag tag;
    Block block;
};
static_assert(sizeof(Entry) == ENTRY_BYTES);

// A small object that its owner has freed. Its `key` shows a second `free`, as no program could guess that number.
struct alignas(16) FreeObject {
    FreeObject* next;
    Word key;
};

// There is one of these in a CUDA context.
struct Heap {
    Pool* volatile pool;
    Word serials[SERIAL_COUNTERS];
};

struct alignas(16) SizeClass {
    FreeObject* free_list;
    char* unused;  // The last page of the class has had no object from here on. It is null if none fits.
};

// A block of a `per_thread` object that was too large to copy. A thread may free it, which does nothing.
struct Spared {
    Word start, bytes;
};

// This is in the kernel's stack frame.
struct alignas(16) Thread {
    SizeClass classes[SMALL_CLASSES];
    Word pool_start, pool_bytes;
    Entry* table;
    Word serial;
    const Pool* pool;         // A thread keeps to the pool of its first block.
    unsigned current, spare;  // Small objects get pages of this block, from the page `spare` on.
    unsigned limit, blocks;   // The first is the end of that block, or 0. The second is the head of the list.
    unsigned claims, has_published;
    const Spared* spared;  // This table ends in zeros.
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

// Tells the compiler that a pointer is global. With `__cvta_global_to_generic`, NVRTC 12.9 and 13.0 never finish.
template <class T> __device__ T* in_global_memory(T* pointer) {
    __builtin_assume(__isGlobal(pointer));
    return pointer;
}

// The classes are 16, 32, 48, 64, 96, 128, 160 and 256 bytes, which share a page, and then one to four whole pages.
__device__ inline unsigned class_of(unsigned bytes) {
    return bytes <= 64 ? (bytes - 1) / 16 : bytes <= 160 ? (bytes + 63) / 32 : (bytes - 1) / PAGE + 7 + (bytes > 256);
}
__device__ inline unsigned bytes_of(unsigned size_class) {
    if (size_class < 7) return size_class < 4 ? 16 * size_class + 16 : 32 * size_class - 32;
    return size_class == 7 ? 256 : (size_class - 7) * PAGE;
}

__device__ inline Word pages_for(Word bytes) { return (bytes + PAGE - 1) / PAGE; }
__device__ inline Word key_of(Word serial) { return serial * 0x9e3779b97f4a7c15; }
__device__ inline Entry& entry(const Pool& pool, unsigned page) { return in_global_memory((Entry*)pool.table)[page]; }
__device__ inline unsigned page_of(const Pool& pool, const void* object) { return ((char*)object - pool.memory) / PAGE; }

// Gives the place of the next object in a page, or null if that is full.
__device__ inline char* after(char* object, unsigned bytes) {
    return unsigned(Word(object)) % PAGE + 2 * bytes <= PAGE ? object + bytes : nullptr;
}

__device__ inline void release(const Pool& pool, unsigned block) {
    release_pages(pool, block, block + entry(pool, block).block.pages);
}

// Changes a block's count, and releases the block if that is then zero. The caller may not touch it again.
__device__ inline void add_to_count(const Pool& pool, unsigned block, int change) {
    int before, *count = &entry(pool, block).block.count;
    asm volatile("atom.acq_rel.gpu.add.s32 %0, [%1], %2;" : "=r"(before) : "l"(count), "r"(change) : "memory");
    if (before + change == 0) release(pool, block);
}

[[noreturn]] __device__ __noinline__ void run_out() {
    fail("the heap is exhausted: give it more memory with cppyy_cuda.configure(heap=bytes)", "malloc", 0);
}

__device__ inline void join_pool(Thread& thread, Seat seat) {
    thread.pool = cppyy_cuda_heap->pool;
    thread.pool_start = Word(thread.pool->memory), thread.pool_bytes = thread.pool->pages * PAGE;
    thread.table = (Entry*)thread.pool->table;
    unsigned counter = seat.place % SERIAL_COUNTERS;
    thread.serial = atomicAdd(&cppyy_cuda_heap->serials[counter], 1) * SERIAL_COUNTERS + counter + 1;
}

// Blocks for small objects double in size. The first is smaller if the pool could not give one to every thread.
__device__ inline unsigned pages_of_next_block(const Thread& thread, Seat seat) {
    unsigned share = unsigned(thread.pool->pages) / seat.count / 2;
    if (!thread.limit) return min(share, MOST_FIRST_PAGES);
    return min(min(2 * (thread.limit - thread.current), share / 4), MOST_PAGES_OF_A_SMALL_RUN);
}

// Gives back the pages at the end of the current block that no object has.
__device__ inline void trim_current_block(Thread& thread) {
    if (thread.spare == thread.limit) return;
    entry(*thread.pool, thread.current).block.pages = thread.spare - thread.current;
    release_pages(*thread.pool, thread.spare, thread.limit);
}

// Claims a block with room for `size` bytes, and gives its first page. One that `is_shared` by many objects gets more
// room if there is any, and becomes the current block.
CPPYY_CUDA_SLOW_PATH unsigned add_block(size_t size, bool is_shared) {
    Thread& thread = this_thread();
    Seat own_seat = seat();
    if (!thread.pool) join_pool(thread, own_seat);
    const Pool& pool = *thread.pool;
    if (size > thread.pool_bytes) run_out();
    unsigned least = pages_for(size), pages = is_shared ? max(least, pages_of_next_block(thread, own_seat)) : least, first;
#pragma unroll 1
    for (; (first = claim_pages(pool, pages, own_seat, thread.claims++)) == NO_PAGE; pages = max(pages / 4, least))
        if (pages == least) run_out();

    entry(pool, first).block = {thread.blocks, NO_PAGE, pages, 0};
    if (thread.blocks != NO_PAGE) entry(pool, thread.blocks).block.previous = first;
    thread.blocks = first;
    if (is_shared) {
        trim_current_block(thread);
        thread.current = thread.spare = first, thread.limit = first + pages;
    }
    return first;
}

// Gives an object a block of its own. `size` has room for it to start at a multiple of `alignment`, a power of two.
__device__ inline void* allocate_large(size_t size, size_t alignment) {
    Thread& thread = this_thread();
    unsigned block = add_block(size, false);
    char* object = (char*)((thread.pool_start + Word(block) * PAGE + alignment - 1) & -alignment);
    Tag tag = {thread.serial, block, LARGE};
    entry(*thread.pool, block).tag = entry(*thread.pool, page_of(*thread.pool, object)).tag = tag;
    return object;
}

CPPYY_CUDA_SLOW_PATH void* allocate_in_new_page(size_t size) {
    Thread& thread = this_thread();
    if (!thread.pool && (!cppyy_cuda_heap || !cppyy_cuda_heap->pool)) {
        void* object = malloc(size);
        if (!object) fail("the device heap is exhausted: raise CU_LIMIT_MALLOC_HEAP_SIZE with cuCtxSetLimit", "malloc", 0);
        return object;
    }
    if (size > MOST_SMALL_BYTES) return allocate_large(size, 1);
    unsigned size_class = class_of(size), pages = pages_for(size);
    if (pages > thread.limit - thread.spare) add_block(size, true);
    in_global_memory(thread.table)[thread.spare].tag = {thread.serial, thread.current, size_class};
    char* object = (char*)thread.pool_start + Word(thread.spare) * PAGE;
    thread.spare += pages;
    thread.classes[size_class].unused = after(object, bytes_of(size_class));
    return object;
}

// Gives the pool that a pointer is into, or null.
__device__ inline const Pool* pool_of(void* object) {
    const Pool* pool = cppyy_cuda_heap ? cppyy_cuda_heap->pool : nullptr;
    while (pool && Word(object) - Word(pool->memory) >= pool->pages * PAGE) pool = pool->older;
    return pool;
}

// Gives the tag of an object in a pool, and stops if the object is not alive.
__device__ inline Tag& live_tag(const Pool& pool, void* object) {
    Tag& tag = entry(pool, page_of(pool, object)).tag;
    if (!tag.owner || ((FreeObject*)object)->key == key_of(tag.owner))
        fail("memory was freed twice, or was not allocated", "free", 0);
    return tag;
}

// The slow path of `free`, for large objects, other threads' objects, and objects that are freed twice.
CPPYY_CUDA_SLOW_PATH void free_in_general(void* object) {
    Thread& thread = this_thread();
    const Pool* pool = pool_of(object);
    if (!pool) {
#pragma unroll 1
        for (const Spared* block = thread.spared; block && block->start; ++block)
            if (Word(object) - block->start < block->bytes) return;
        return free(object);  // Exported code, or a kernel with files in `link=`, may have allocated it.
    }
    Tag& tag = live_tag(*pool, object);
    if (tag.owner != thread.serial) return add_to_count(*pool, tag.block, -1);
    tag.owner = 0;
    Block block = entry(*pool, tag.block).block;
    if (block.next != NO_PAGE) entry(*pool, block.next).block.previous = block.previous;
    if (block.previous != NO_PAGE) entry(*pool, block.previous).block.next = block.next;
    else thread.blocks = block.next;
    release(*pool, tag.block);
}

// Takes from the counts of the thread's blocks each small object that it has freed, or has never given out.
__device__ inline void discount_free_objects(const Thread& thread) {
    auto discount = [&pool = *thread.pool](const void* object, int count) {
        atomicSub(&entry(pool, entry(pool, page_of(pool, object)).tag.block).block.count, count);
    };
#pragma unroll 1
    for (unsigned size_class = 0; size_class < SMALL_CLASSES; ++size_class) {
        auto [object, unused] = thread.classes[size_class];
        if (unused) discount(unused, (PAGE - unsigned(Word(unused)) % PAGE) / bytes_of(size_class));
#pragma unroll 1
        for (; object; object = object->next) discount(object, 1);
    }
}

// Gives the number of objects that a block has been divided into.
__device__ inline int capacity(const Pool& pool, unsigned block) {
    if (entry(pool, block).tag.size_class == LARGE) return 1;
    int objects = 0;
#pragma unroll 1
    for (unsigned page = block, end = block + entry(pool, block).block.pages; page < end;) {
        unsigned bytes = bytes_of(entry(pool, page).tag.size_class);
        objects += max(PAGE / bytes, 1u), page += pages_for(bytes);
    }
    return objects;
}

// Leaves each of the thread's blocks to whoever frees its last object.
CPPYY_CUDA_SLOW_PATH void abandon_blocks() {
    Thread& thread = this_thread();
    trim_current_block(thread);
    discount_free_objects(thread);
#pragma unroll 1
    for (unsigned block = thread.blocks, next; block != NO_PAGE; block = next) {
        next = entry(*thread.pool, block).block.next;
        add_to_count(*thread.pool, block, capacity(*thread.pool, block));
    }
}

CPPYY_CUDA_SLOW_PATH void note_address_stored_at(Word address) {
    Thread& thread = this_thread();
    Word page = (address - thread.pool_start) / PAGE;
#pragma unroll 1
    for (unsigned block = thread.blocks, searched = 0; block != NO_PAGE && searched < MOST_BLOCKS_SEARCHED; ++searched) {
        const Block& record = entry(*thread.pool, block).block;
        if (page - block < record.pages) return;
        block = record.next;
    }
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
    thread.blocks = NO_PAGE, thread.has_published = has_published;
}

__device__ void cppyy_cuda_heap_spare(const Spared* table) { this_thread().spared = table; }

// A thread calls this last, whether it returns from the kernel or stops.
__device__ __noinline__ void cppyy_cuda_heap_end() {
    Thread& thread = this_thread();
    if (thread.has_published && thread.pool) return abandon_blocks();
#pragma unroll 1
    for (unsigned block = thread.blocks, next; block != NO_PAGE; block = next) {
        next = entry(*thread.pool, block).block.next;
        release(*thread.pool, block);
    }
}

// The write barrier, which comes before each store that may publish a pointer: see link/passes/write_barriers.py.
//
// It takes the value for a pointer if its lower 48 bits are an address in the pool, so a tag above them does no harm. A
// store of fewer than 8 bytes is compared with the upper part of such an address. Where the analysis has found that the
// value `may_be_encoded`, as by an XOR, any value beyond 32 bits is taken for a pointer.
__device__ void cppyy_cuda_heap_note_store(Word address, Word value, unsigned width, unsigned may_be_encoded) {
    Thread& thread = this_thread();
    constexpr Word ADDRESS_BITS = (Word(1) << 48) - 1;
    unsigned shift = width == 8 ? 0 : width == 1 ? 40 : 32;
    Word first = thread.pool_start & ADDRESS_BITS, last = first + thread.pool_bytes;
    bool is_address = (value & ADDRESS_BITS) - (first >> shift) <= (last >> shift) - (first >> shift);
    if (!(is_address || (may_be_encoded && value + (Word(1) << 32) >= Word(1) << 33))) return;
    unsigned is_local;
    asm("{ .reg .pred is_local; isspacep.local is_local, %1; selp.u32 %0, 1, 0, is_local; }" : "=r"(is_local) : "l"(address));
    if (!is_local && thread.blocks != NO_PAGE && !thread.has_published) note_address_stored_at(address);
}

__device__ void* cppyy_cuda_heap_malloc(size_t size) {
    size += !size;
    if (size <= MOST_SMALL_BYTES) {
        unsigned size_class = class_of(size);
        SizeClass& kept = this_thread().classes[size_class];
        auto [object, unused] = kept;
        if (object) {
            kept.free_list = in_global_memory(object)->next;
            in_global_memory(object)->key = 0;
            return object;
        }
        if (unused) return kept.unused = after(unused, bytes_of(size_class)), unused;
    }
    return allocate_in_new_page(size);
}

__device__ void cppyy_cuda_heap_free(void* object) {
    Thread& thread = this_thread();
    if (Word offset = Word(object) - thread.pool_start; offset < thread.pool_bytes) {
        FreeObject* freed = in_global_memory((FreeObject*)object);
        Tag tag = in_global_memory(thread.table)[offset / PAGE].tag;
        Word key = key_of(thread.serial), old_key = freed->key;
        if (tag.owner == thread.serial && tag.size_class != LARGE && old_key != key) {
            *freed = {thread.classes[tag.size_class].free_list, key};
            thread.classes[tag.size_class].free_list = (FreeObject*)object;
            return;
        }
    }
    if (object) free_in_general(object);
}

#ifdef CPPYY_CUDA_WHOLE_HEAP  // Few kernels need these two, which take a third of the time to compile.
// As in glibc, a size of zero frees the object. An object grows by at least a quarter, so many small steps are cheap.
__device__ __noinline__ void* cppyy_cuda_heap_realloc(void* object, size_t size) {
    if (!object) return cppyy_cuda_heap_malloc(size);
    if (!size) return cppyy_cuda_heap_free(object), nullptr;
    const Pool* pool = pool_of(object);
    if (!pool) cppyy_cuda::fail("the memory to resize is not from this kernel's heap", "realloc", 0);
    Tag tag = live_tag(*pool, object);
    size_t room = bytes_of(tag.size_class);
    if (tag.size_class == LARGE) room = pool->memory + Word(tag.block + entry(*pool, tag.block).block.pages) * PAGE - (char*)object;
    if (size <= room && (size > room / 2 || tag.size_class != LARGE)) return object;
    auto* moved = (ulonglong2*)cppyy_cuda_heap_malloc(size > room ? max(size, room + room / 4) : size);
#pragma unroll 1
    for (size_t at = 0; at * sizeof *moved < min(size, room); ++at) moved[at] = ((ulonglong2*)object)[at];
    cppyy_cuda_heap_free(object);
    return moved;
}

// Up to a page, an object whose size is a power of two starts at a multiple of that. Any larger one starts a page.
__device__ __noinline__ void* cppyy_cuda_heap_aligned_alloc(size_t alignment, size_t size) {
    if (alignment <= alignof(FreeObject)) return cppyy_cuda_heap_malloc(size);
    if (!cppyy_cuda_heap) cppyy_cuda::fail("CUDA's own heap cannot align to more than 16 bytes", "aligned_alloc", 0);
    if (alignment > 1u << 31 || size + 2 * alignment < size) run_out();
    auto to_a_power_of_two = [](unsigned number) { return size_t(1) << (32 - __clz(number - 1)); };
    alignment = to_a_power_of_two(alignment), size = max(size, alignment);
    if (alignment > PAGE) return allocate_large(size + alignment - PAGE, alignment);
    return cppyy_cuda_heap_malloc(size < PAGE ? to_a_power_of_two(size) : size);
}
#endif
}
