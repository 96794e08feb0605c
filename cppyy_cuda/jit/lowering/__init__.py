"""Lowers typed operations on C++ values to LLVM IR that calls shims.

A shim is a generated C++ function that evaluates one expression (see abi_shim/). Lowering has two stages. First, passes
over Numba's typed IR replace statements with actions. Then Numba's own lowering comes to each action, which emits
itself.

    convert.py      replaces each statement that has C++ operands with actions: start here
    checks.py       checks that integers fit where they go; fitting.py decides that for a call of C++
    indices.py      makes counted loops of `range`, with the intervals of bounds.py
    inline.py       inlines the helpers whose objects must live in their caller's frame
    actions.py      the actions, and what each emits
    integers.py     the action for Python's arithmetic on integers from C++
    emitter.py      emits a call of a shim, for either target
    callbacks.py    the functions through which C++ calls Python
    casts.py        conversions between our types and Numba's, and instances as constants
"""
