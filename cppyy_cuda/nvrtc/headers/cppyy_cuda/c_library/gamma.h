// glibc's `lgamma_r`, which also gives the sign of the gamma function. At a pole that is 1, except at minus zero.
#pragma once

namespace cppyy_cuda {
inline int sign_of_gamma(double x) {
    if (x == 0) return signbit(x) ? -1 : 1;
    return x < 0 && x != floor(x) && fmod(floor(x), 2.0) != 0 ? -1 : 1;
}
}  // namespace cppyy_cuda

extern "C" {
double lgamma_r(double x, int* sign) { return *sign = cppyy_cuda::sign_of_gamma(x), lgamma(x); }
float lgammaf_r(float x, int* sign) { return *sign = cppyy_cuda::sign_of_gamma(x), lgammaf(x); }
}
