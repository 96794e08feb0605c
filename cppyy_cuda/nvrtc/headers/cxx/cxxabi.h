// The one function that ordinary code uses; the rest are names that NVRTC reserves.
#pragma once
namespace __cxxabiv1 {
extern "C" char* __cxa_demangle(const char*, char*, size_t*, int*);
}
namespace abi = __cxxabiv1;
