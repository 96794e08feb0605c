"""Decides what each operation on C++ values means, and so its Numba type.

In come the Numba types of the operands. Out goes an `Operation` (operation.py): most often a C++ expression with
placeholders, which the compiler has accepted, and its type. Overloads and templates are never resolved here. We spell
candidates in the order that cppyy would try them, and ask the compiler, through reflect/.

Start with meaning.py, which dispatches on the syntax. The rest falls into five groups:

    before type inference    origins.py, rewriting.py, adapters.py, before_typing.py
    Numba's questions        typing.py, markers.py, integers.py
    one kind of operation    calling.py, members.py, operators.py, containers.py, text.py, printing.py, substitutes.py
    the operands             arguments.py, functors.py, borrowing.py, indirection.py; mismatch.py explains a failure
    the results of helpers   fresh_results.py
"""
