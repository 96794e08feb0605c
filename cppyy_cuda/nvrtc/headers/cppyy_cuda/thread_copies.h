// Makes a thread's own copy of a `per_thread` object, by following the plan that marshal/headers/thread_plan.h wrote.
//
// link/passes/thread_copies.py compiles this, and calls it at the start of the kernel. Nothing is freed here, as the
// heap takes back all of a thread's blocks when that ends.
#pragma once

extern "C" __device__ void* aligned_alloc(size_t alignment, size_t size);
extern "C" __device__ void cppyy_cuda_heap_spare(const void* table);

namespace cppyy_cuda::thread_copies {
// After this come a `Piece` for each piece, the `Fix`es, a bitmap, and the bytes of each piece. Each is padded to 16 bytes.
// The bitmap marks the words of the bulk that point into the bulk. They hold offsets, and need no `Fix`.
struct alignas(16) Plan {
    long bulk_size, bulk_align, needs_global_memory, piece_count, fix_count, root_piece, root_offset;
    long spared_at;  // This is the distance to the launch's table of spared blocks, or 0 if it has none.
};
// The first piece is the bulk, and the second the variable, if there is one.
struct alignas(16) Piece {
    long size, align;
};
// The pointer at `offset` in `piece` is to point to `target_offset` in `target_piece`.
struct alignas(16) Fix {
    long piece, offset, target_piece, target_offset;
};

__device__ __forceinline__ const ulonglong2* copy(char* to, const ulonglong2* from, long size) {
#pragma unroll 1
    for (; size > 0; size -= 16, to += 16) *(ulonglong2*)to = *from++;
    return from;
}

// Copies all but the first 16 bytes of the bulk, and relocates it on the way. A copy's time is that of its stores.
__device__ __forceinline__ const ulonglong2* copy_bulk(char* bulk, const unsigned* bitmap, long size) {
    const ulonglong2* from = (const ulonglong2*)bitmap + (size + 1023) / 1024;
    const unsigned units = (size + 15) / 16;
#pragma unroll 1
    for (unsigned at = 1; at < units; ++at) {
        const unsigned marks = bitmap[at / 16] >> at % 16 * 2;
        const ulonglong2 words = from[at];
        ((ulonglong2*)bulk)[at] = {words.x + (marks & 1 ? size_t(bulk) : 0), words.y + (marks & 2 ? size_t(bulk) : 0)};
    }
    return from + units;
}

template <bool may_allocate> __device__ __forceinline__ char* follow(size_t address, char* room, char* variable) {
    const Plan& plan = *(const Plan*)__cvta_global_to_generic(address);
    __builtin_assume(__isGlobal(&plan));
    const Piece* pieces = (const Piece*)(&plan + 1);
    const Fix* fixes = (const Fix*)(pieces + (may_allocate ? plan.piece_count : 2));
    const int fix_count = plan.fix_count;
    char* bulk = room;
    if (may_allocate && (plan.bulk_size > CPPYY_CUDA_ROOM || plan.bulk_align > 16 || plan.needs_global_memory))
        bulk = (char*)aligned_alloc(plan.bulk_align, (plan.bulk_size + 15) & -16);
    // The bulk begins with a word for the address of each piece. The first two at least need no copying.
    const ulonglong2* bytes = copy_bulk(bulk, (const unsigned*)(fixes + fix_count), plan.bulk_size);
    char** starts = (char**)bulk;
    if (may_allocate) {
        if (plan.spared_at) cppyy_cuda_heap_spare((const char*)&plan + plan.spared_at);
        starts[0] = bulk, starts[1] = variable;
        // What follows a variable may be another's, so this is not copied in units of 16.
#pragma unroll 1
        for (long at = 0; at < pieces[1].size; at += 8) *(long*)(variable + at) = *(const long*)((char*)bytes + at);
        bytes += (pieces[1].size + 15) / 16;
#pragma unroll 1
        for (long i = 2; i < plan.piece_count; ++i) {
            starts[i] = (char*)aligned_alloc(pieces[i].align, (pieces[i].size + 15) & -16);
            bytes = copy(starts[i], bytes, pieces[i].size);
        }
    }
    auto start_of = [&](long piece) { return may_allocate ? starts[piece] : bulk; };
#pragma unroll 1
    for (int i = 0; i < fix_count; ++i) {
        const Fix fix = fixes[i];
        char *at = start_of(fix.piece) + fix.offset, *value = start_of(fix.target_piece) + fix.target_offset;
        if (fix.offset % 8 == 0) {
            *(char**)at = value;
        } else {  // The class is packed.
#pragma unroll 1
            for (int byte = 0; byte < 8; ++byte) at[byte] = size_t(value) >> 8 * byte;
        }
    }
    return start_of(plan.root_piece) + plan.root_offset;
}
}  // namespace cppyy_cuda::thread_copies

// Each gives the address of the root's copy. `room` is the local address of CPPYY_CUDA_ROOM bytes in the frame.
extern "C" {
// A static that the host has not initialised has no plan. `variable` is the thread's copy of a variable, or null.
__device__ char* cppyy_cuda_copy_for_thread(size_t plan, size_t room, char* variable) {
    if (!plan) return nullptr;
    return cppyy_cuda::thread_copies::follow<true>(plan, (char*)__cvta_local_to_generic(room), variable);
}

// This is for a plan that is known to fit in `room`. It spares the kernel a heap.
__device__ char* cppyy_cuda_copy_on_stack(size_t plan, size_t room, char*) {
    return cppyy_cuda::thread_copies::follow<false>(plan, (char*)__cvta_local_to_generic(room), nullptr);
}
}
