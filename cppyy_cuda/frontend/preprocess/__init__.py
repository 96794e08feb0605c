"""Runs the host's preprocessor for the device, and supplies the macros and the standard library that code starts with.

Start with `preprocessed_chunk.py`, which has the result, and `context.py`, which gets a chunk outlined.

- `preprocessor.py` runs `c++ -E` and reads its output. `include_dependencies.py` says when that output is stale, and
  `toolchain.py` when the tools have changed.
- `initial_macros.py` has the predefined macros.
- `standard_library.py` preprocesses the standard headers, and `patches.py` adapts their text to NVRTC.
- `implicit_includes.py` chooses among the `standard_headers.py` for code that includes none, from the tables that
  `name_table.py` makes with `declaration_scanner.py`.
- `header_survey.py` makes those tables and lists the standard macros. That is one of the `facts.py`, which a worker
  finds once on a machine.
"""
