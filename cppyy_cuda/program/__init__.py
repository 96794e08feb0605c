"""Builds and judges the C++ of a whole kernel, and serves it at each launch."""
