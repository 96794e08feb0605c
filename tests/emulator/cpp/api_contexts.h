// The driver's API for the device and its context.
#pragma once

#include "device.h"

EXPORTED Status cuInit(unsigned) {
    const char* visible = getenv("CUDA_VISIBLE_DEVICES");
    if (visible && (!*visible || *visible == '-')) return NO_DEVICE;
    if (!device.initialiser) device.initialiser = getpid();
    return api(INITIALISATION, [] {});
}

EXPORTED Status cuDriverGetVersion(int* version) { return *version = device.version, SUCCESS; }

template <class Body>
Status on_device(int ordinal, Body body) {
    return api(INITIALISATION, [&] {
        if (ordinal) throw INVALID_DEVICE;
        body();
    });
}

EXPORTED Status cuDeviceGetCount(int* count) {
    return api(INITIALISATION, [&] { *count = 1; });
}
EXPORTED Status cuDeviceGet(int* handle, int ordinal) {
    return on_device(ordinal, [&] { *handle = 0; });
}
EXPORTED Status cuDeviceGetName(char* name, int size, int ordinal) {
    return on_device(ordinal, [&] { snprintf(name, size, "PTX emulator"); });
}
EXPORTED Status cuDeviceGetUuid_v2(char* uuid, int ordinal) {
    return on_device(ordinal, [&] { memset(uuid, 0xEE, 16); });
}
EXPORTED Status cuDeviceTotalMem_v2(size_t* size, int ordinal) {
    return on_device(ordinal, [&] { *size = Memory::CAPACITY; });
}

constexpr int DEFAULT_SHARED_BYTES = 48 << 10, MOST_SHARED_BYTES = 227 << 10;

// It is a small device of compute capability 9.0.
EXPORTED Status cuDeviceGetAttribute(int* value, int attribute, int ordinal) {
    static const std::map<int, int> attributes = {
        {1, 1024},                          // MAX_THREADS_PER_BLOCK
        {2, 1024},                          // MAX_BLOCK_DIM_X
        {3, 1024},                          // MAX_BLOCK_DIM_Y
        {4, 64},                            // MAX_BLOCK_DIM_Z
        {5, INT32_MAX},                     // MAX_GRID_DIM_X
        {6, 65535},                         // MAX_GRID_DIM_Y
        {7, 65535},                         // MAX_GRID_DIM_Z
        {8, DEFAULT_SHARED_BYTES},          // MAX_SHARED_MEMORY_PER_BLOCK
        {9, 64 << 10},                      // TOTAL_CONSTANT_MEMORY
        {10, 32},                           // WARP_SIZE
        {12, 64 << 10},                     // MAX_REGISTERS_PER_BLOCK
        {16, MULTIPROCESSORS},              // MULTIPROCESSOR_COUNT
        {19, 1},                            // CAN_MAP_HOST_MEMORY
        {33, 0},                            // PCI_BUS_ID
        {34, 0},                            // PCI_DEVICE_ID
        {39, THREADS_IN_A_MULTIPROCESSOR},  // MAX_THREADS_PER_MULTIPROCESSOR
        {41, 1},                            // UNIFIED_ADDRESSING
        {50, 0},                            // PCI_DOMAIN_ID
        {75, 9},                            // COMPUTE_CAPABILITY_MAJOR
        {76, 0},                            // COMPUTE_CAPABILITY_MINOR
        {81, MOST_SHARED_BYTES + 1024},     // MAX_SHARED_MEMORY_PER_MULTIPROCESSOR
        {83, 1},                            // MANAGED_MEMORY
        {88, 0},                            // PAGEABLE_MEMORY_ACCESS
        {89, 1},                            // CONCURRENT_MANAGED_ACCESS
        {95, 1},                            // COOPERATIVE_LAUNCH
        {97, MOST_SHARED_BYTES},            // MAX_SHARED_MEMORY_PER_BLOCK_OPTIN
        {106, 32},                          // MAX_BLOCKS_PER_MULTIPROCESSOR
        {115, 1},                           // MEMORY_POOLS_SUPPORTED
    };
    return on_device(ordinal, [&] {
        if (!attributes.contains(attribute)) throw Unsupported{"the device attribute " + std::to_string(attribute)};
        *value = attributes.at(attribute);
    });
}

EXPORTED Status cuDevicePrimaryCtxRetain(Context* context, int ordinal) {
    return on_device(ordinal, [&] {
        device.context_identity += !std::exchange(device.is_active, true);
        *context = &device;
    });
}

EXPORTED Status cuDevicePrimaryCtxRelease_v2(int ordinal) {
    return on_device(ordinal, [] {});
}

EXPORTED Status cuDevicePrimaryCtxReset_v2(int ordinal) {
    return on_device(ordinal, [] {
        queue.drop_all();
        memory.release_all_but_variables();
        device.is_active = false, device.limits = {}, queue.fault = SUCCESS;
    });
}

EXPORTED Status cuDevicePrimaryCtxGetState(int ordinal, unsigned* flags, int* is_active) {
    return on_device(ordinal, [&] { *flags = 0, *is_active = device.is_active; });
}

EXPORTED Status cuCtxGetCurrent(Context* context) {
    return api(INITIALISATION, [&] { *context = context_stack.empty() ? nullptr : context_stack.back(); });
}

EXPORTED Status cuCtxSetCurrent(Context context) {
    return api(INITIALISATION, [&] {
        if (!context_stack.empty()) context_stack.pop_back();
        if (context) context_stack.push_back(context);
    });
}

EXPORTED Status cuCtxPushCurrent_v2(Context context) {
    return api(INITIALISATION, [&] { context_stack.push_back(context); });
}

EXPORTED Status cuCtxPopCurrent_v2(Context* context) {
    return api(INITIALISATION, [&] {
        if (context_stack.empty()) throw INVALID_CONTEXT;
        if (context) *context = context_stack.back();
        context_stack.pop_back();
    });
}

// These calls take a context, where null stands for the current one.
template <class Body>
Status on_context(Context context, Body body) {
    return api(INITIALISATION, [&] {
        if (!context && context_stack.empty()) throw INVALID_CONTEXT;
        body();
    });
}

EXPORTED Status cuCtxGetDevice_v2(int* ordinal, Context context) {
    return on_context(context, [&] { *ordinal = 0; });
}
EXPORTED Status cuCtxGetDevice(int* ordinal) { return cuCtxGetDevice_v2(ordinal, nullptr); }

EXPORTED Status cuCtxGetId(Context context, Word* identity) {
    return on_context(context, [&] {
        if (!device.is_active) throw CONTEXT_IS_DESTROYED;
        *identity = device.context_identity;
    });
}

EXPORTED Status cuCtxSynchronize_v2(Context context) {
    return on_context(context, [] {
        if (!device.is_active) throw CONTEXT_IS_DESTROYED;
        if (queue.fault) throw queue.fault;
        if (queue.is_capturing()) throw STREAM_CAPTURE_UNSUPPORTED;
        queue.wait_for_all();
    });
}

EXPORTED Status cuCtxSynchronize() { return cuCtxSynchronize_v2(nullptr); }

EXPORTED Status cuCtxGetStreamPriorityRange(int* least, int* greatest) {
    return api(CONTEXT, [&] {
        if (least) *least = 0;
        if (greatest) *greatest = -5;
    });
}

inline Word& limit_numbered(int number) {
    if (number > 2) throw Unsupported{"the limit " + std::to_string(number)};
    return number == 0 ? device.limits.stack : number == 1 ? device.limits.printf_buffer : device.limits.heap;
}

EXPORTED Status cuCtxGetLimit(size_t* value, int number) {
    return api(CONTEXT, [&] { *value = limit_numbered(number); });
}

EXPORTED Status cuCtxSetLimit(int number, size_t value) {
    return api(CONTEXT, [&] {
        Word& limit = limit_numbered(number);
        if (&limit == &device.limits.stack && value > 512 << 10) throw INVALID_VALUE;
        queue.wait_for_all();
        Word before = std::exchange(limit, rounded_up(value, 16));
        if (!device.free_bytes()) throw limit = before, OUT_OF_MEMORY;
    });
}
