"""Sends C++ to other processes: source, the values of globals, and instances."""
