// Gives the shared_ptrs of a rebuilt object, which hold their pointers already, one counter.
#pragma once
#include <memory>

namespace cppyy_cuda {
template <class T> void share(void* object, void** owners, long count) {
    std::shared_ptr<void> first((T*)object);
    for (long i = 0; i < count; ++i) ::new (owners[i]) std::shared_ptr<void>(first, *(void**)owners[i]);
}
}  // namespace cppyy_cuda
