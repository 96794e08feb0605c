"""Runs a linked program on a device: what a launch does before and after Numba starts the kernel.

Start with `Loaded.launch` in `runtime.py`, which calls the rest:

- `variables.py` keeps the module's variables equal to the host's.
- `arguments.py` turns instances into kernel parameters, and `graph_checks.py` refuses object graphs that the kernel
  cannot use, as `hidden_addresses.py` does those with an address in an integer. An image lives in `scratch.py`'s memory
  for one launch, or in `resident.py`'s for many.
- `host_ranges.py` serves the checked build, which runs where such an address can be neither shown nor ruled out.
- `thread_plans.py` sends the plans by which threads copy `per_thread` objects, and `host_arrays.py` keeps an array and
  a view of it one.
- `stop_reports.py` decides whether a stop raises or traps, with the help of `spin_waits.py`.
- `stack.py` makes room for recursion.
- `context.py` has device memory and copies, on top of `driver.py`, which alone calls the CUDA driver.
"""
