// The host's configuration, less what needs the compiled half of libstdc++ or an x86 type.
#ifndef _CPPYY_CUDA_CONFIG_H
#define _CPPYY_CUDA_CONFIG_H 1
// GCC 15 turns its assertions on where it does not optimise, and the preprocessor alone does not.
#define _GLIBCXX_NO_ASSERTIONS 1
#include_next <bits/c++config.h>
#undef _GLIBCXX_EXTERN_TEMPLATE
#define _GLIBCXX_EXTERN_TEMPLATE 0
#undef _GLIBCXX_USE_FLOAT128
#undef _GLIBCXX_HAVE_FLOAT128_MATH
#undef _GLIBCXX_HAVE_TLS
#undef _GLIBCXX_THROW_OR_ABORT
#define _GLIBCXX_THROW_OR_ABORT(error) cppyy_cuda::fail("throw " #error, __FILE__, __LINE__)
#endif
