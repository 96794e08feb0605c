"""Records the C++ given to cppyy, and asks the compiler about types, calls and layouts.

Start with `session.py`, which has all the state, and `expressions.py`, which has the form of a question.

- Questions: `calls.py` resolves a call, with `respelling.py` and `keywords.py`. It asks `probe.py`, which chooses an
  oracle (`oracle.py`, `cling_oracle.py`) and answers with the values of `types.py` and aliases of `definitions.py`.
- Names: `entities.py` says what each of cppyy's Python objects (`proxies.py`) names in C++.
- Classes: `layout.py` and `dtypes.py`, from `class_info.py`.
- Cling itself: `cling.py` gives it input, `capture.py` takes its diagnostics, `inventory.py` lists what it has read,
  and `linker_symbols.py` finds its symbols. `interrupts.py` keeps Ctrl-C out of a change.
- `journal/` records the user's input, `cuda/` gives Cling CUDA's names, and `hosts/` has what differs under ROOT.
"""
