"""Turns one unit of host C++ into device code, by editing its preprocessed text and compiling that with NVRTC.

Start at `translation`, whose loop runs the passes. `unit` is its input, and `generated` writes the tail of that. In
each pass:

- `removal` works out what must be stubbed or removed, with the help of `undeclared`.
- `render` makes the text. It takes its edits from `functions`, `exceptions`, `variables` (as `statics` decides),
  `endings`, `conversion_marks` and `workarounds/`. Every line keeps its file name and number.
- If NVRTC rejects the text, `repairs` decides what to change, and `error_locations` tells it where.
"""
