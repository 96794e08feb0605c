// Writes to errno are dropped. Reading it is refused: the device's math functions never set it.
#pragma once
#include_next <errno.h>

extern "C++" {
namespace cppyy_cuda {
struct Errno {
    int operator=(int code) const { return code; }
    operator int() const;
};
}  // namespace cppyy_cuda
}
#undef errno
#define errno cppyy_cuda::Errno()
