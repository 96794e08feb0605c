// The macros of C's header. cppyy_cuda/c_complex.h has its functions.
#define _COMPLEX_H 1
#define complex _Complex
#define _Complex_I 1.0iF
#define I _Complex_I
#define CMPLX(re, im) cppyy_cuda_complex(re, im)
#define CMPLXF(re, im) ((float _Complex)CMPLX(re, im))
#define CMPLXL(re, im) ((long double _Complex)CMPLX(re, im))
