// Writes to errno are dropped. Reading it is refused: the device's math functions never set it.
#ifndef _CPPYY_CUDA_ERRNO_H
#define _CPPYY_CUDA_ERRNO_H 1
#include_next <errno.h>

extern "C++" {
namespace cppyy_cuda {
struct Errno {
    int operator=(int code) const { return code; }
    operator int() const;
};
}  // namespace cppyy_cuda
using cppyy_cuda_errno = cppyy_cuda::Errno;
}
#undef errno
#define errno cppyy_cuda_errno()
#endif
