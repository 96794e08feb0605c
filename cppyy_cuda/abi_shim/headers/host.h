// A C++ exception in a host shim becomes Python's RuntimeError.
#pragma once
#include <exception>

namespace cppyy_cuda::host {
// Under names of our own, so that Python.h may be included or not.
extern "C" int take_lock() asm("PyGILState_Ensure");
extern "C" void release_lock(int) asm("PyGILState_Release");
extern "C" void* release_lock_alone() asm("PyEval_SaveThread");
extern "C" void* thread_state() asm("PyGILState_GetThisThreadState");
extern "C" void set_error(void*, const char*) asm("PyErr_SetString");
extern "C" void* runtime_error asm("PyExc_RuntimeError");

// Gives the message of the exception that is being handled.
inline const char* what() {
    try {
        throw;
    } catch (const std::exception& error) {
        return error.what();
    } catch (...) {
        return "C++ threw something that is not a std::exception";
    }
}

inline void describe(char* message, long room) { __builtin_strncpy(message, what(), room - 1); }

inline int raise_in_python() {
    bool is_pythons = thread_state();
    int state = take_lock();
    set_error(runtime_error, what());
    // A worker of `prange` keeps the state that it has just been given, as the exception is in it.
    if (is_pythons) release_lock(state);
    else release_lock_alone();
    return -1;  // Numba's status for "an exception is set"
}
}  // namespace cppyy_cuda::host
