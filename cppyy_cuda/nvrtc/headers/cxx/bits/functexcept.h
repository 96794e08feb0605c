// Where libstdc++ would throw, the kernel stops.
#ifndef _FUNCTEXCEPT_H
#define _FUNCTEXCEPT_H 1
#include <bits/c++config.h>
#include <bits/exception_defines.h>

#define CPPYY_CUDA_THROWS(name)                                                                   \
    template <class Detail = int>                                                                 \
    [[noreturn]] void __throw_##name(Detail = {}, const char* file = __builtin_FILE(), int line = __builtin_LINE()) { \
        cppyy_cuda::fail("throw std::" #name, file, line);                                        \
    }
namespace std {
CPPYY_CUDA_THROWS(bad_exception) CPPYY_CUDA_THROWS(bad_alloc) CPPYY_CUDA_THROWS(bad_array_new_length)
CPPYY_CUDA_THROWS(bad_cast) CPPYY_CUDA_THROWS(bad_typeid) CPPYY_CUDA_THROWS(logic_error)
CPPYY_CUDA_THROWS(domain_error) CPPYY_CUDA_THROWS(invalid_argument) CPPYY_CUDA_THROWS(length_error)
CPPYY_CUDA_THROWS(out_of_range) CPPYY_CUDA_THROWS(runtime_error) CPPYY_CUDA_THROWS(range_error)
CPPYY_CUDA_THROWS(overflow_error) CPPYY_CUDA_THROWS(underflow_error) CPPYY_CUDA_THROWS(ios_failure)
CPPYY_CUDA_THROWS(system_error) CPPYY_CUDA_THROWS(future_error) CPPYY_CUDA_THROWS(bad_function_call)
[[noreturn]] void __throw_ios_failure(const char*, int);
}  // namespace std
#define __throw_out_of_range_fmt(format, ...) __throw_out_of_range(format)
#endif
