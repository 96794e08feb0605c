// The two ways in which emulated work goes wrong, and the log from which the tests learn what happened.
#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string>

using Word = uint64_t;

// These are the values of CUresult.
enum Status {
    SUCCESS = 0,
    INVALID_VALUE = 1,
    OUT_OF_MEMORY = 2,
    NOT_INITIALIZED = 3,
    NO_DEVICE = 100,
    INVALID_DEVICE = 101,
    INVALID_CONTEXT = 201,
    INVALID_HANDLE = 400,
    ILLEGAL_STATE = 401,
    NOT_FOUND = 500,
    ILLEGAL_ADDRESS = 700,
    LAUNCH_TIMEOUT = 702,
    CONTEXT_IS_DESTROYED = 709,
    ASSERTION_FAILED = 710,
    ALREADY_REGISTERED = 712,
    MISALIGNED_ADDRESS = 716,
    INVALID_ADDRESS_SPACE = 717,
    INVALID_PC = 718,
    LAUNCH_FAILED = 719,
    NOT_SUPPORTED = 801,
    STREAM_CAPTURE_UNSUPPORTED = 900,
};

// A kernel has done what a GPU stops it for. As on a GPU, every later call of the driver fails with this status.
struct Fault {
    Status status;
    std::string cause;
};

// The emulator does not know an instruction or a call. That says nothing of the code under test, so the test skips.
struct Unsupported {
    std::string what;
};

inline std::string hexadecimal(Word value) {
    char text[20];
    snprintf(text, sizeof text, "0x%lx", value);
    return text;
}

// Appends a line to the log that a test shares with the processes it starts. `log.py` reads it.
inline void note(const std::string& event) {
    const char* path = getenv("CPPYY_CUDA_EMULATOR_LOG");
    if (int file = path ? open(path, O_WRONLY | O_APPEND | O_CLOEXEC) : -1; file >= 0) {
        dprintf(file, "%s\n", event.c_str());
        close(file);
    }
}

inline Status report(const Unsupported& unsupported) {
    fprintf(stderr, "emulator: unsupported: %s\n", unsupported.what.c_str());
    note("unsupported " + unsupported.what);
    return NOT_SUPPORTED;
}
