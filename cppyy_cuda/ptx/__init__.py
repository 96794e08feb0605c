"""Reads and edits PTX, and knows nothing of where it came from.

Start with symbol_graph.py, which splits a text into functions and variables and says which refers to which.
instructions.py parses a function's body, blocks.py builds its control-flow graph, and divisibility.py finds the strides
of its indices. editing.py changes the text in place, so whatever the parser does not understand is kept as it is.
cubin.py reads the sizes of frames and the like from assembled code.
"""
