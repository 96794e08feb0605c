"""Outlines preprocessed text: libclang gives the span, kind and scope of each declaration, as plain records.

`model.py` has the records, and is the place to start. `outliner.py` makes them in a worker process, with the help of
`constancy.py` for variables. `math_calls.py`, `flexible_arrays.py` and `variadic_calls.py` find what a workaround
needs, the last two through `source_locations.py`. `pointer_conversions.py` finds where integers become pointers, and
`misread/` what NVRTC would misread. `hidden_classes.py` and `local_names.py` put two further questions to libclang.
`reachability.py` and `attributes.py` read a finished outline. `preambles.py` spares libclang a standard library that it
has read before.
"""
