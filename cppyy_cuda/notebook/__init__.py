"""`%%cpp` and `%%cuda` cells, which can be edited and run again.

Start with `live_cells.py`, which decides what an edit declares again. `cell.py` finds what one cell defines, and
`bindings.py` what its identifiers refer to. `magics.py` is the extension that IPython loads.
"""
