"""The points-to analysis of a linked kernel, which finds what the kernel does to the memory that it shares.

Start with points_to.py, which turns PTX into constraints. solver.py solves them, regions.py models the memory that
comes from the host, strays.py tracks addresses in its integers, computed_addresses.py finds those that are worked out
from them, relative_pointers.py those that are kept as distances, owners.py follows the counts of shared_ptrs,
and effects.py is the result. transferred_types.py
derives from that result which types the next round has to compile for.
"""
