"""Kernel times: one module for each contender, with a kernel for each workload that it can express."""
