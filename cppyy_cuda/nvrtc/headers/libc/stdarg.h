// The compiler's own header. The prelude has va_list and its macros, in variadic.h.
#ifndef _CPPYY_CUDA_STDARG_H
#define _CPPYY_CUDA_STDARG_H 1
#define __GNUC_VA_LIST
#define _VA_LIST_DEFINED
typedef va_list __gnuc_va_list;
#endif
