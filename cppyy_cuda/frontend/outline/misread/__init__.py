"""Finds the constructs that NVRTC accepts and compiles to something else than the host does, so that they are refused.

Parsed text comes in, and the offset of each such construct goes out, with the reason and a remedy. Each module is for
one fault, which no rewrite of the text mends. It finds its candidates with a pattern, and asks libclang only about
those. `search.py` runs them all, in a worker.
"""
