"""Preprocesses and outlines the journal, and selects the chunks that a kernel needs.

Start with `interpreter.py`, which the rest of the package calls. `flatten.py` preprocesses the chunks in order, and
`chunk_index.py` maps each name to the chunks that declare it. `cppexec.py` separates declarations from statements.
`relocatable_keys.py` and `prefetch.py` only save time. `host_symbols.py` tells the walk over host memory what the
journal defines.
"""
