"""Puts a kernel's C++ together for the linker, and brings host objects to the device."""
