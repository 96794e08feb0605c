"""The units of a kernel, linked and checked: one program, which is plain data."""
