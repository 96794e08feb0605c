// libstdc++'s header, and the operations on a ring of nodes that the host has in its compiled library.
#ifndef _CPPYY_CUDA_STL_LIST_H
#define _CPPYY_CUDA_STL_LIST_H
#include_next <bits/stl_list.h>

namespace cppyy_cuda {
inline void join(std::__detail::_List_node_base* first, std::__detail::_List_node_base* second) {
    first->_M_next = second;
    second->_M_prev = first;
}
}  // namespace cppyy_cuda

namespace std::__detail {
inline void _List_node_base::_M_hook(_List_node_base* const position) noexcept {
    cppyy_cuda::join(position->_M_prev, this);
    cppyy_cuda::join(this, position);
}

inline void _List_node_base::_M_unhook() noexcept { cppyy_cuda::join(_M_prev, _M_next); }

inline void _List_node_base::_M_transfer(_List_node_base* const first, _List_node_base* const end) noexcept {
    if (this == end || first == end) return;
    _List_node_base* last = end->_M_prev;
    cppyy_cuda::join(first->_M_prev, end);
    cppyy_cuda::join(_M_prev, first);
    cppyy_cuda::join(last, this);
}

inline void _List_node_base::_M_reverse() noexcept {
    _List_node_base* node = this;
    do {
        *node = {node->_M_prev, node->_M_next};
        node = node->_M_prev;
    } while (node != this);
}

inline void _List_node_base::swap(_List_node_base& a, _List_node_base& b) noexcept {
    _List_node_base spare = {&spare, &spare};
    spare._M_transfer(a._M_next, &a);
    a._M_transfer(b._M_next, &b);
    b._M_transfer(spare._M_next, &spare);
}
}  // namespace std::__detail
#endif
