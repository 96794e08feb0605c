// A C++ exception in a host shim becomes Python's RuntimeError.
#pragma once
#include <exception>

namespace cppyy_cuda::host {
// Under names of our own, so that Python.h may be included or not.
extern "C" int take_lock() asm("PyGILState_Ensure");
extern "C" void release_lock(int) asm("PyGILState_Release");
extern "C" void set_error(void*, const char*) asm("PyErr_SetString");
extern "C" void* runtime_error asm("PyExc_RuntimeError");

inline int raise_in_python() {
    int state = take_lock();
    try {
        throw;
    } catch (const std::exception& error) {
        set_error(runtime_error, error.what());
    } catch (...) {
        set_error(runtime_error, "C++ threw something that is not a std::exception");
    }
    release_lock(state);
    return -1;  // Numba's status for "an exception is set"
}
}  // namespace cppyy_cuda::host
