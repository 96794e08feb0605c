"""The front end: from the C and C++ that the user wrote to preprocessed text with an outline of its declarations.

Its product is the `PreprocessedChunk`, which `rewrite/` turns into device code. Each folder imports only those before
it in this list. Start with `index/interpreter.py`, which the link calls, and `outline/model.py`, which has the records.

- `outline/` asks libclang where the declarations of a text are, and what it can prove of them.
- `preprocess/` runs the host's preprocessor, and supplies the initial macros and the standard library.
- `c/` translates C files to C++.
- `unseen/` recovers, or refuses, the C++ that Cling was given without the journal's recording it.
- `index/` preprocesses and outlines the whole journal, and selects the chunks that a kernel needs.
"""
