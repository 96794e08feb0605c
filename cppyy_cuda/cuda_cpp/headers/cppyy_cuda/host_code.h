// The placeholder declarations for the host's parts of a .cu file are made of these.
#pragma once

namespace cppyy_cuda {

// It is never defined, so a call fails to link even where the placeholder's warning is silenced.
__device__ void host_code_of_a_cu_file();

struct HostVariable;

// A template that asks about a host function's result must fail, and not go on to its other choice.
template <class... None> struct HostResult {
    static_assert(sizeof...(None) < 0, "this needs the result of a host function of a .cu file");
};

}  // namespace cppyy_cuda
