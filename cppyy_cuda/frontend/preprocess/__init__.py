"""The preprocessor, macros and standard headers."""
