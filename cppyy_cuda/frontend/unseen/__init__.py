"""Deals with unseen input: C++ that Cling was given without the journal's recording it.

That is input from before our import, the text in the dictionaries of loaded libraries, and the headers that ROOT knows
with no include. The device must never silently do without it. `background/` recovers what it can, and adds that to the
journal. For the rest, `unseen_input.py` asks Cling where a macro or a declaration came from, and is the place to start.
`mismatches.py` finds where our preprocessor may have read something else than Cling did, and `interference.py` where
unseen input would change the meaning of a translation unit. Both lead to a refusal.
"""
