"""Passes from PTX to PTX. link/pipeline.py lists them in order.

Each pass is one function `(PtxCode, PassContext) -> PtxCode` in a module of its own, and gives its input back if it has
nothing to change. state.py has those two types, and stops.py the `Stop` that several passes put in.
"""
