// libstdc++'s header, and the red-black tree's algorithms that the host has in its compiled library.
// A tree's header has the root for its parent, and the first and the last node for its children. It is red.
#ifndef _CPPYY_CUDA_STL_TREE_H
#define _CPPYY_CUDA_STL_TREE_H
#include_next <bits/stl_tree.h>

namespace cppyy_cuda::tree {
using Node = std::_Rb_tree_node_base;
constexpr bool LEFT = false, RIGHT = true;

inline Node*& child(Node* node, bool side) { return side == RIGHT ? node->_M_right : node->_M_left; }
inline bool side_of(Node* node) { return node->_M_parent->_M_right == node; }
inline bool is_red(Node* node) { return node && node->_M_color == std::_S_red; }

inline Node* outermost(Node* node, bool side) {
    while (child(node, side)) node = child(node, side);
    return node;
}

inline bool is_header(Node* node) { return is_red(node) && (!node->_M_parent || node->_M_parent->_M_parent == node); }

// Gives the next node on that side, which beyond the last is the header.
inline Node* neighbour(Node* node, bool side) {
    if (child(node, side)) return outermost(child(node, side), !side);
    while (!is_header(node->_M_parent) && side_of(node) == side) node = node->_M_parent;
    return node->_M_parent;
}

inline void put_in_place_of(Node* old, Node* replacement, Node& header) {
    if (header._M_parent == old) header._M_parent = replacement;
    else child(old->_M_parent, side_of(old)) = replacement;
    if (replacement) replacement->_M_parent = old->_M_parent;
}

inline void attach(Node* parent, bool side, Node* node) {
    child(parent, side) = node;
    if (node) node->_M_parent = parent;
}

// Rotates the tree at a node, which moves down to that side.
inline void rotate(Node* node, bool side, Node& header) {
    Node* riser = child(node, !side);
    put_in_place_of(node, riser, header);
    attach(node, !side, child(riser, side));
    attach(riser, side, node);
}

inline void mend_red_pair(Node* node, Node& header) {
    while (node != header._M_parent && is_red(node->_M_parent)) {
        Node *parent = node->_M_parent, *grandparent = parent->_M_parent;
        bool side = side_of(parent);
        grandparent->_M_color = std::_S_red;
        if (Node* uncle = child(grandparent, !side); is_red(uncle)) {
            parent->_M_color = uncle->_M_color = std::_S_black;
            node = grandparent;
            continue;
        }
        if (side_of(node) != side) {
            rotate(parent, side, header);
            parent = node;
        }
        parent->_M_color = std::_S_black;
        rotate(grandparent, !side, header);
        break;
    }
    header._M_parent->_M_color = std::_S_black;
}

// Restores the tree's invariant after an erasure: the paths through `node`, which may be null, have one black node too
// few.
inline void mend_black_height(Node* node, Node* parent, Node& header) {
    while (node != header._M_parent && !is_red(node)) {
        bool side = parent->_M_right == node;
        if (is_red(child(parent, !side))) {
            child(parent, !side)->_M_color = std::_S_black;
            parent->_M_color = std::_S_red;
            rotate(parent, side, header);
        }
        Node* sibling = child(parent, !side);
        if (!is_red(sibling->_M_left) && !is_red(sibling->_M_right)) {
            sibling->_M_color = std::_S_red;
            node = parent;
            parent = node->_M_parent;
            continue;
        }
        if (!is_red(child(sibling, !side))) {
            rotate(sibling, !side, header);
            sibling = sibling->_M_parent;
        }
        sibling->_M_color = parent->_M_color;
        parent->_M_color = child(sibling, !side)->_M_color = std::_S_black;
        return rotate(parent, side, header);
    }
    if (node) node->_M_color = std::_S_black;
}
}  // namespace cppyy_cuda::tree

namespace std {
inline _Rb_tree_node_base* _Rb_tree_increment(_Rb_tree_node_base* node) throw() {
    return cppyy_cuda::tree::neighbour(node, cppyy_cuda::tree::RIGHT);
}
inline _Rb_tree_node_base* _Rb_tree_decrement(_Rb_tree_node_base* node) throw() {
    return cppyy_cuda::tree::is_header(node) ? node->_M_right : cppyy_cuda::tree::neighbour(node, cppyy_cuda::tree::LEFT);
}
inline const _Rb_tree_node_base* _Rb_tree_increment(const _Rb_tree_node_base* node) throw() {
    return _Rb_tree_increment(const_cast<_Rb_tree_node_base*>(node));
}
inline const _Rb_tree_node_base* _Rb_tree_decrement(const _Rb_tree_node_base* node) throw() {
    return _Rb_tree_decrement(const_cast<_Rb_tree_node_base*>(node));
}

inline void _Rb_tree_insert_and_rebalance(const bool on_the_left, _Rb_tree_node_base* node, _Rb_tree_node_base* parent,
                                          _Rb_tree_node_base& header) throw() {
    using namespace cppyy_cuda::tree;
    bool side = on_the_left ? LEFT : RIGHT;
    *node = {_S_red, parent, nullptr, nullptr};
    if (parent == &header) header._M_parent = header._M_left = header._M_right = node;
    else child(parent, side) = node;
    if (parent == child(&header, side)) child(&header, side) = node;
    mend_red_pair(node, header);
}

inline _Rb_tree_node_base* _Rb_tree_rebalance_for_erase(_Rb_tree_node_base* const node, _Rb_tree_node_base& header) throw() {
    using namespace cppyy_cuda::tree;
    if (header._M_left == node) header._M_left = neighbour(node, RIGHT);
    if (header._M_right == node) header._M_right = neighbour(node, LEFT);
    // A node with two children gives its place and its colour to the next one, which has at most one.
    Node* leaving = node->_M_left && node->_M_right ? outermost(node->_M_right, LEFT) : node;
    Node *orphan = leaving->_M_left ? leaving->_M_left : leaving->_M_right, *parent = leaving->_M_parent;
    bool was_black = !is_red(leaving);
    put_in_place_of(leaving, orphan, header);
    if (leaving != node) {
        put_in_place_of(node, leaving, header);
        attach(leaving, LEFT, node->_M_left);
        attach(leaving, RIGHT, node->_M_right);
        leaving->_M_color = node->_M_color;
        if (parent == node) parent = leaving;
    }
    if (was_black) mend_black_height(orphan, parent, header);
    return node;
}
}  // namespace std
#endif
