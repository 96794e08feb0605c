// First in every unit of host C++, for NVRTC and (with CPPYY_CUDA_OUTLINE) for libclang.
#pragma once

// Libraries must compile the code that the host ran, not their own CUDA ports.
#undef __CUDACC__
#undef __CUDACC_RTC__
#undef __NVCC__
#undef __CUDACC_VER_MAJOR__
#undef __CUDACC_VER_MINOR__
#include <cppyy_cuda/gcc_macros.h>
#define __GNUC__ CPPYY_CUDA_GCC  // not on the command line, where it changes NVRTC's own header
#define __GNUG__ CPPYY_CUDA_GCC
#define __GNUC_MINOR__ 1
#define __GNUC_PATCHLEVEL__ 0
#define _GNU_SOURCE 1
#define __STRICT_ANSI__ 1
#define __NO_CTYPE 1
#define __NO_INLINE__ 1

// Cling defines NDEBUG, and layouts depend on it. This value tells assert.h that the user did not.
#define CPPYY_CUDA_NDEBUG_OF_CLING 0x10001
#ifndef NDEBUG
#define NDEBUG CPPYY_CUDA_NDEBUG_OF_CLING
#endif

#ifdef CPPYY_CUDA_OUTLINE
#include <cppyy_cuda/outline.h>
#else
#include <cppyy_cuda/gcc_builtins.h>
#endif
#include <cppyy_cuda/stand_ins.h>
#include <cppyy_cuda/fail.h>
#include <cppyy_cuda/runtime.h>
