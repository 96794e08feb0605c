"""The source files behind compiled libraries, from which the device gets the functions that Cling has only declared.

Start with `sources.py`, which turns the user's paths into records, with `compile_commands.py` for a build's own list
and `options.py` for what its options mean. `host_build.py` also builds them for the host. When a link leaves a symbol
undefined, `source_search.py` finds the files that define it through `symbol_index.py`, `source_chunks.py` preprocesses
and outlines them, and `choice.py` says which one the host has. `source_answers.py` tells the walk over host memory of
the functions and classes that only these files have.
"""
