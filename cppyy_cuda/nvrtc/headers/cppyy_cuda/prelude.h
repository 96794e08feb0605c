// First in every unit of host C++, for NVRTC and (with CPPYY_CUDA_OUTLINE) for libclang.
// The text that follows is already preprocessed, so the macros here are the only ones that act on it.
#pragma once
#include <conditions.h>

#ifdef CPPYY_CUDA_OUTLINE
#include <cppyy_cuda/outline.h>
#else
#include <cppyy_cuda/gcc_builtins.h>
#include <cppyy_cuda/aggregates.h>
#include <cppyy_cuda/array_new.h>
#include <cppyy_cuda/atomics.h>
#endif
#include <cppyy_cuda/gnu_extensions.h>
#include <cppyy_cuda/bases.h>
#include <cppyy_cuda/fail.h>
#include <cppyy_cuda/variadic.h>
#include <cppyy_cuda/runtime.h>
