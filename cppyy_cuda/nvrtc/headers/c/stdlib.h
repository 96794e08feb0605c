// <stdlib.h> for files written in C. Since glibc 2.38 `strtol` reads "0b11" in C++ and in C23, but not in older C.
#include_next <stdlib.h>
#if __GLIBC_PREREQ(2, 38) && !defined strtol
#define strtol cppyy_cuda_c17_strtol
#define strtoll cppyy_cuda_c17_strtoll
#define strtoul cppyy_cuda_c17_strtoul
#define strtoull cppyy_cuda_c17_strtoull
#endif
