// The driver's API for allocating, copying and asking about memory.
#pragma once

#include "device.h"

// Gives the allocation that the driver knows at an address, or null.
inline Allocation* known_at(Word address, Word size = 1) {
    Allocation* allocation = memory.find(address, size);
    return allocation && allocation->kind != Allocation::HEAP ? allocation : nullptr;
}

inline Word allocate(Allocation::Kind kind, size_t size) {
    if (!size) throw INVALID_VALUE;
    if (size > device.free_bytes()) throw OUT_OF_MEMORY;
    return memory.allocate(kind, size).start;
}

inline Allocation& allocation_starting_at(Word address) {
    Allocation* allocation = known_at(address);
    if (!allocation || allocation->start != address || allocation->kind == Allocation::VARIABLE) throw INVALID_VALUE;
    return *allocation;
}

inline Status allocate_now(Word* address, Allocation::Kind kind, size_t size) {
    return api(CONTEXT, [&] { refuse_during_capture(), *address = allocate(kind, size); });
}

// Freeing waits for all work, as on a GPU.
inline Status free_now(Word address) {
    return api(CONTEXT, [&] {
        if (!address) return;
        refuse_during_capture();
        queue.wait_for_all();
        memory.release(allocation_starting_at(address));
    });
}

EXPORTED Status cuMemAlloc_v2(Word* address, size_t size) { return allocate_now(address, Allocation::DEVICE, size); }
EXPORTED Status cuMemAllocManaged(Word* address, size_t size, unsigned) {
    return allocate_now(address, Allocation::MANAGED, size);
}
EXPORTED Status cuMemAllocHost_v2(Word* address, size_t size) {
    return allocate_now(address, Allocation::PINNED, size);
}
EXPORTED Status cuMemHostAlloc(Word* address, size_t size, unsigned) {
    return allocate_now(address, Allocation::PINNED, size);
}
EXPORTED Status cuMemFree_v2(Word address) { return free_now(address); }
EXPORTED Status cuMemFreeHost(Word address) { return free_now(address); }
EXPORTED Status cuMemHostUnregister(Word address) { return free_now(address); }

EXPORTED Status cuMemAllocAsync(Word* address, size_t size, Stream* stream) {
    return api(CONTEXT, [&] {
        if (queue.stream(stream).capture) throw Unsupported{"allocation in a graph"};
        *address = allocate(Allocation::DEVICE, size);
    });
}

// The device has one pool, which keeps nothing. Its release threshold, attribute 4, is therefore only stored.
inline Word release_threshold = 0;

EXPORTED Status cuDeviceGetMemPool(void** pool, int) { return *pool = &release_threshold, SUCCESS; }
EXPORTED Status cuDeviceGetDefaultMemPool(void** pool, int ordinal) { return cuDeviceGetMemPool(pool, ordinal); }
EXPORTED Status cuMemAllocFromPoolAsync(Word* address, size_t size, void*, Stream* stream) {
    return cuMemAllocAsync(address, size, stream);
}

inline Word& pool_attribute(int attribute) {
    return attribute == 4 ? release_threshold : throw Unsupported{"the pool attribute " + std::to_string(attribute)};
}

EXPORTED Status cuMemPoolGetAttribute(void*, int attribute, Word* value) {
    return api(INITIALISATION, [&] { *value = pool_attribute(attribute); });
}
EXPORTED Status cuMemPoolSetAttribute(void*, int attribute, Word* value) {
    return api(INITIALISATION, [&] { pool_attribute(attribute) = *value; });
}

EXPORTED Status cuMemFreeAsync(Word address, Stream* stream) {
    return api(CONTEXT, [&] {
        allocation_starting_at(address);
        queue.add(queue.stream(stream), [=] { memory.release(allocation_starting_at(address)); });
    });
}

EXPORTED Status cuMemHostRegister_v2(char* start, size_t size, unsigned) {
    return api(CONTEXT, [&] {
        if (memory.find(Word(start))) throw ALREADY_REGISTERED;
        memory.add({Allocation::REGISTERED, Word(start), size, start});
    });
}

EXPORTED Status cuMemHostGetDevicePointer_v2(Word* address, Word on_host, unsigned) {
    return api(CONTEXT, [&] { *address = known_at(on_host) ? on_host : throw INVALID_VALUE; });
}

EXPORTED Status cuMemGetInfo_v2(size_t* free, size_t* total) {
    return api(CONTEXT, [&] { *free = device.free_bytes(), *total = Memory::CAPACITY; });
}

EXPORTED Status cuMemGetAddressRange_v2(Word* start, size_t* size, Word address) {
    return api(CONTEXT, [&] {
        Allocation* allocation = known_at(address);
        if (!allocation) throw NOT_FOUND;
        if (start) *start = allocation->start;
        if (size) *size = allocation->size;
    });
}

// For ordinary host memory, every attribute is zero.
inline void get_pointer_attribute(void* result, int attribute, Word address) {
    const Allocation* allocation = known_at(address);
    auto give = [&]<class Value>(Value value) { *static_cast<Value*>(result) = allocation ? value : Value(); };
    Allocation found = allocation ? *allocation : Allocation{};
    switch (attribute) {
    case 1: return give(&device);                                           // CONTEXT
    case 2: return give(found.kind >= Allocation::PINNED ? 1 : 2);          // MEMORY_TYPE, which is HOST or DEVICE
    case 3: return give(address);                                           // DEVICE_POINTER
    case 4: return give(found.kind >= Allocation::MANAGED ? address : 0);   // HOST_POINTER
    case 8: return give(int(found.kind == Allocation::MANAGED));            // IS_MANAGED
    case 9: return void(*static_cast<int*>(result) = allocation ? 0 : -2);  // DEVICE_ORDINAL
    case 11: return give(found.start);                                      // RANGE_START_ADDR
    case 12: return give(found.size);                                       // RANGE_SIZE
    default: throw Unsupported{"the pointer attribute " + std::to_string(attribute)};
    }
}

EXPORTED Status cuPointerGetAttribute(void* result, int attribute, Word address) {
    return api(INITIALISATION,
               [&] { known_at(address) ? get_pointer_attribute(result, attribute, address) : throw INVALID_VALUE; });
}

EXPORTED Status cuPointerGetAttributes(unsigned count, const int* attributes, void** results, Word address) {
    return api(INITIALISATION, [&] {
        for (unsigned index = 0; index < count; ++index)
            get_pointer_attribute(results[index], attributes[index], address);
    });
}

// One end of a copy. It is looked up again when the copy runs, by when it may have been freed.
struct CopyEnd {
    Word address;
    bool is_on_device;

    bool is_pageable() const { return !is_on_device && !known_at(address); }

    char* bytes(size_t size) const {
        if (!is_on_device) return reinterpret_cast<char*>(address);
        if (Allocation* allocation = known_at(address, size)) return allocation->at(address);
        fprintf(stderr, "emulator: a copy of %zu bytes at %s, %s\n", size, hexadecimal(address).c_str(),
                memory.describe(address).c_str());
        throw INVALID_VALUE;
    }
};

// As on a GPU, a pageable source is read at once and a copy to pageable memory waits, except in a graph.
inline Status copy(CopyEnd to, CopyEnd from, size_t size, Stream* handle, bool waits) {
    return api(CONTEXT, [&] {
        if (!size) return;
        Stream& stream = queue.stream(handle);
        const char* source = (to.bytes(size), from.bytes(size));
        if (from.is_pageable() && !stream.capture)
            queue.add(stream, [to, staged = std::string(source, size)] {
                staged.copy(to.bytes(staged.size()), staged.size());
            });
        else queue.add(stream, [=] { memmove(to.bytes(size), from.bytes(size), size); });
        if (waits || (to.is_pageable() && !stream.capture)) queue.wait_for(stream);
    });
}

inline CopyEnd either_end(Word address) { return {address, address - GLOBAL_START < LOCAL_WINDOW - GLOBAL_START}; }

EXPORTED Status cuMemcpyHtoD_v2(Word to, Word from, size_t size) {
    return copy({to, true}, {from, false}, size, nullptr, true);
}
EXPORTED Status cuMemcpyDtoH_v2(Word to, Word from, size_t size) {
    return copy({to, false}, {from, true}, size, nullptr, true);
}
EXPORTED Status cuMemcpyDtoD_v2(Word to, Word from, size_t size) {
    return copy({to, true}, {from, true}, size, nullptr, false);
}
EXPORTED Status cuMemcpy(Word to, Word from, size_t size) {
    return copy(either_end(to), either_end(from), size, nullptr, true);
}
EXPORTED Status cuMemcpyHtoDAsync_v2(Word to, Word from, size_t size, Stream* in) {
    return copy({to, true}, {from, false}, size, in, false);
}
EXPORTED Status cuMemcpyDtoHAsync_v2(Word to, Word from, size_t size, Stream* in) {
    return copy({to, false}, {from, true}, size, in, false);
}
EXPORTED Status cuMemcpyDtoDAsync_v2(Word to, Word from, size_t size, Stream* in) {
    return copy({to, true}, {from, true}, size, in, false);
}
EXPORTED Status cuMemcpyAsync(Word to, Word from, size_t size, Stream* in) {
    return copy(either_end(to), either_end(from), size, in, false);
}

template <class Element>
Status fill(Word address, Element value, size_t count, Stream* stream) {
    return api(CONTEXT, [&] {
        if (!count) return;
        auto elements = [=] { return reinterpret_cast<Element*>(CopyEnd{address, true}.bytes(count * sizeof value)); };
        elements();
        queue.add(queue.stream(stream), [=] { std::fill_n(elements(), count, value); });
    });
}

EXPORTED Status cuMemsetD8_v2(Word address, uint8_t value, size_t count) {
    return fill(address, value, count, nullptr);
}
EXPORTED Status cuMemsetD32_v2(Word address, uint32_t value, size_t count) {
    return fill(address, value, count, nullptr);
}
EXPORTED Status cuMemsetD8Async(Word address, uint8_t value, size_t count, Stream* stream) {
    return fill(address, value, count, stream);
}
EXPORTED Status cuMemsetD32Async(Word address, uint32_t value, size_t count, Stream* stream) {
    return fill(address, value, count, stream);
}
