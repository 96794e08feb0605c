"""The journal: the record of the user's C++, from which device code is compiled.

Start with `recorder.py`, which intercepts each input. `journal.py` makes its chunk, one of the `records.py`, with the
headers that `includes.py` finds. `ambiguous_includes.py` and `packing.py` detect state that Cling keeps between inputs.
`renaming.py` has the versions of names that a notebook has redefined.
"""
