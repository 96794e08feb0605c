// glibc's declarations. Its clock() stays apart from the device's, which counts something else.
#pragma once
#define clock cppyy_cuda_host_clock
#include_next <time.h>
#undef clock
