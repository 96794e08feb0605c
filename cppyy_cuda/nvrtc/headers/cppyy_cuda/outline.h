// Declares for libclang, which outlines the text of a unit, the names that NVRTC has built in.
#pragma once
#define __host__
#define __device__ __attribute__((annotate("device")))
#define __global__
#define __shared__ __attribute__((annotate("device")))
#define __constant__ __device__
#define __managed__ __device__
#define CPPYY_CUDA_BUILT_IN(...) __VA_ARGS__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __cluster_dims__(...)
#define __grid_constant__
#define __align__(n) __attribute__((aligned(n)))
#define __remove_reference __remove_reference_t  // This is Clang's name for the trait that GCC 13's headers use.
typedef unsigned long size_t;
typedef long ptrdiff_t;
typedef long clock_t;
typedef __builtin_va_list va_list;
#define va_start __builtin_va_start
#define va_arg __builtin_va_arg
#define va_end __builtin_va_end
#define va_copy __builtin_va_copy
void* malloc(size_t);
void free(void*);
void* memcpy(void*, const void*, size_t);
void* memset(void*, int, size_t);
extern "C" int printf(const char*, ...);
clock_t clock();
int abs(int);
long abs(long);
long long abs(long long);
float abs(float);
double abs(double);
extern "C" double pow(double, double);
double cppyy_cuda_small_power(double, int);
long labs(long);
long long llabs(long long);
void* operator new(size_t, void*) noexcept;
void* operator new[](size_t, void*) noexcept;
