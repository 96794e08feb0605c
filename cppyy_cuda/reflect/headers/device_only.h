// What the host runs in place of a device intrinsic.
#pragma once
#include <stdexcept>
#include <string>

namespace cppyy_cuda {
[[noreturn]] inline void device_only(const char* name) {
    throw std::runtime_error(std::string(name) + " exists only on the GPU: call this function from a kernel");
}
template <class T> T device_value(const char* name) { device_only(name); }

template <class T> struct Unreadable {
    const char* name;
    operator T() const { device_only(name); }
};
// CUDA's min and max are declared for numbers alone.
template <class T, class U> auto min(Unreadable<T> a, U b) -> decltype(T() + b) { return a; }
template <class T, class U> auto max(Unreadable<T> a, U b) -> decltype(T() + b) { return a; }
template <class T> struct UnreadableAxes {
    const char* name;
    Unreadable<unsigned> x{name}, y{name}, z{name};
    operator T() const { device_only(name); }
};
}  // namespace cppyy_cuda

inline void cppyy_cuda_ptx() { cppyy_cuda::device_only("inline PTX"); }
#define cppyy_cuda_ptx(...) cppyy_cuda_ptx()

namespace cppyy_cuda {
[[noreturn]] inline void no_runtime(const char* name) {
    throw std::runtime_error(std::string(name) + " needs CUDA's runtime, which cppyy does not have. Allocate arrays in "
                             "Python, and launch a __global__ function with cppyy_cuda.kernel(f)[grid, block](...)");
}
}  // namespace cppyy_cuda
inline void cppyy_cuda_launch_from_cpp() { cppyy_cuda::no_runtime("a launch with <<<...>>>"); }
