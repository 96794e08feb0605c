"""The points-to analysis of a linked kernel, which finds what the kernel does to the memory that it shares.

Start with points_to.py, which turns PTX into constraints. solver.py solves them, regions.py models the memory that
comes from the host, strays.py tracks addresses in its integers, computed_addresses.py finds those that are worked out
from them, and relative_pointers.py those that are kept as distances. aliases.py pairs regions that may be one object,
and owners.py follows the counts of shared_ptrs. effects.py is the result, from which transferred_types.py derives the
types that the next round has to compile for.
"""
