// The one function that ordinary code uses; the rest are names that NVRTC reserves.
#ifndef _CXXABI_H
#define _CXXABI_H 1
namespace __cxxabiv1 {
extern "C" char* __cxa_demangle(const char*, char*, size_t*, int*);
}
namespace abi = __cxxabiv1;
#endif
