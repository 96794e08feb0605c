// Assertions are live unless the user's own code or settings define NDEBUG.
#include <features.h>
#define _ASSERT_H 1
#undef assert
#if defined(NDEBUG) && NDEBUG + 0 != 0x10001  // This is the value that stands for Cling's own NDEBUG.
#define assert(...) ((void)0)
#else
#define assert(...) CPPYY_CUDA_ASSERT("assert(" #__VA_ARGS__ ") failed", __VA_ARGS__)
#endif
