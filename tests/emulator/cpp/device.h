// The one emulated device and its primary context, and what every call of the driver's API does first and last.
#pragma once

#include <mutex>

#include "scheduler.h"
#include "streams.h"

#define EXPORTED extern "C" __attribute__((visibility("default")))

struct Device {
    std::mutex lock;         // This guards all of the emulator's state.
    pid_t initialiser = 0;   // A fork of the process that called cuInit cannot use CUDA.
    int version = 0;         // This is the version of CUDA that the driver claims.
    bool is_active = false;  // This says whether the context has been made, and not reset since.
    Word context_identity = 0;
    Limits limits;
    Queue queue;

    // The driver sets a stack aside for every thread that the device can hold.
    Word free_bytes() const {
        Word used = memory.used(Allocation::DEVICE) + limits.heap +
                    limits.stack * MULTIPROCESSORS * THREADS_IN_A_MULTIPROCESSOR;
        return Memory::CAPACITY - std::min(used, Memory::CAPACITY);
    }
};

inline Device& device = *new Device;
inline Queue& queue = device.queue;

using Context = Device*;
inline thread_local std::vector<Context> context_stack;

enum Needs { INITIALISATION, CONTEXT };

// Runs the body of a call under the lock, and gives the status that it throws.
template <class Body>
Status api(Needs needs, Body body) {
    if (device.initialiser != getpid()) return NOT_INITIALIZED;
    std::lock_guard guard(device.lock);
    if (needs == CONTEXT) {
        if (context_stack.empty()) return INVALID_CONTEXT;
        if (!device.is_active) return CONTEXT_IS_DESTROYED;
        if (queue.fault) return queue.fault;
    }
    try {
        body();
        return SUCCESS;
    } catch (Status status) {
        return status;
    } catch (const Unsupported& unsupported) {
        return report(unsupported);
    }
}

// While a stream is being captured, a call that allocates or waits fails, unless its thread has relaxed that rule.
constexpr int RELAXED_CAPTURE = 2;
inline thread_local int capture_mode = 0;

inline void refuse_during_capture() {
    if (capture_mode != RELAXED_CAPTURE && queue.is_capturing(true)) throw STREAM_CAPTURE_UNSUPPORTED;
}
