"""Workarounds for NVRTC's faults: C++ that it rejects, or compiles to mean something else than on the host.

Each file is for one fault, and has one function `work_around(unit, state)`, which returns edits to the unit's text.
`interface` has the types of that signature, and `registry` lists the workarounds in the order in which they apply.
`friends` is a short example.

To add one, write its file and list it in `registry`. Then add to tests/test_workarounds.py a program that shows the
fault. That test fails when a new NVRTC no longer has the fault, which tells when the workaround can go.
"""
