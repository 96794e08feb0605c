"""The translation units of a kernel's C++, and their compiles."""
