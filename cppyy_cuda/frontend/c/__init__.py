"""Translates the preprocessed text of a C file into C++ that means the same, since NVRTC compiles only C++.

`reading.py` is the entry, and `translation.py` lists every rule, so start there. libclang parses the text as C, and
`tree.py` gives its nodes and collects the edits. Each other module has the rules for one kind of construct. A rule
takes a node and the `EditedText`, and changes nothing if the node does not concern it. What cannot be translated is
poisoned with a `static_assert`, so only a kernel that reaches it is refused. The C++ that the rules refer to is in
`nvrtc/headers/cppyy_cuda/c_language.h`.
"""
