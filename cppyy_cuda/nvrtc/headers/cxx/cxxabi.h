// Replaces <cxxabi.h> by the one function that ordinary code uses. Its other names are reserved by NVRTC.
#ifndef _CXXABI_H
#define _CXXABI_H 1
namespace __cxxabiv1 {
extern "C" char* __cxa_demangle(const char*, char*, size_t*, int*);
}
namespace abi = __cxxabiv1;
#endif
