"""Device C++ to LTO-IR or PTX, and the headers that make libstdc++ compile for it."""
