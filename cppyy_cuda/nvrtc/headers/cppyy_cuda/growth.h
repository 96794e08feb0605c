// Lets `map[key]` read a map that threads share. patches.py makes the insertion of a missing key come through here.
//
// The points-to analysis looks for the register below. Where the map can only be one that no thread may grow, it does
// not count the insertion as a write, and link/passes/growth.py puts null into the register.
#pragma once

namespace cppyy_cuda {
#ifdef CPPYY_CUDA_OUTLINE
template <class T> T* to_grow(T* map);
#else
template <class T> __forceinline__ T* to_grow(T* map) {
    asm volatile("{ .reg .b64 cppyy_cuda_growing; mov.b64 cppyy_cuda_growing, %1; mov.b64 %0, cppyy_cuda_growing; }"
                 : "=l"(map) : "l"(map));
    if (!map)
        fail("map[key] would insert a key into a map that all threads share: with per_thread each has its own",
             "operator[]", 0);
    return map;
}
#endif

// This is not inlined, as the analysis cannot tell a new node from one that was found if they share a register.
template <class Insert> __attribute__((noinline)) auto apart(Insert insert) { return insert(); }

template <class Tree, class... Arguments> auto insert_in_tree(Tree& tree, Arguments&&... arguments) {
    Tree* own = to_grow(&tree);
    return apart([&, own] { return own->_M_emplace_unique(static_cast<Arguments&&>(arguments)...).first; });
}

template <class Table, class... Arguments> auto insert_in_table(Table* table, Arguments&&... arguments) {
    Table* own = to_grow(table);
    return apart([&, own] { return own->emplace(static_cast<Arguments&&>(arguments)...).first; });
}
}  // namespace cppyy_cuda
