// Assertions are live unless the user's own code or settings define NDEBUG.
#include <features.h>
#undef assert
#if defined(NDEBUG) && NDEBUG + 0 != CPPYY_CUDA_NDEBUG_OF_CLING
#define assert(...) ((void)0)
#else
#define assert(...) ((__VA_ARGS__) ? (void)0 : cppyy_cuda::fail("assert(" #__VA_ARGS__ ") failed", __FILE__, __LINE__))
#endif
