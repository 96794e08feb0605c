"""Turns the flat text of a C file into C++ that means the same. libclang says where the two languages differ."""
