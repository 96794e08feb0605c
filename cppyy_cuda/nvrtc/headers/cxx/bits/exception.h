// libstdc++'s header, with the definitions that it keeps in its compiled library.
#ifndef _CPPYY_CUDA_EXCEPTION_H
#define _CPPYY_CUDA_EXCEPTION_H 1
#include_next <bits/exception.h>

extern "C++" {
inline std::exception::~exception() noexcept {}
inline const char* std::exception::what() const noexcept { return "std::exception"; }
}
#endif
