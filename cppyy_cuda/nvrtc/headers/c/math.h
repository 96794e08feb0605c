// <math.h> for files written in C, where the functions that classify a number are macros, and isinf gives the sign.
#include_next <math.h>
#define fpclassify(x) cppyy_cuda_classify(x, sizeof(x))
#define isnormal(x) (fpclassify(x) == FP_NORMAL)
#define isinf(x) cppyy_cuda_isinf(x)
#define isnan(x) isnan(x)
#define isfinite(x) isfinite(x)
#define signbit(x) signbit(x)
