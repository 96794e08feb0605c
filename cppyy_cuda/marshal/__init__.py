"""Turns host memory into relocatable images for the device, and finds where the host keeps its variables.

Start with `image.py`. Copying an object graph works as a precise garbage collector does:

- `pointer_maps.py` says where each type has pointers, in the terms of `pointer_fields.py`. `containers.py` knows those
  of libstdc++, `hidden_class_maps.py` those of classes that Cling has not seen, and `map_names.py` names the maps.
- `number_words.py` says where a type has numbers instead, in which an address may hide.
- `walker.py` runs the traversal, which is the C++ in `headers/`. For a raw pointer it asks `static_storage.py` for the
  bounds of a variable, and `functions.py` names the functions that it meets.
- `per_thread.py` plans the copy that each thread makes of what it may write.
- `host_program.py` has the questions that only a later folder can answer. The caller passes the answers in.

The rest is about variables:

- `mirrors.py` describes a device variable that gets the host's value, and `origins.py` finds that value.
- `binaries.py` finds the library that has a source file, with `debug_info.py`, and what its symbols are bound to.
- `data_guards.py` proves that a variable which cannot be found has its initial value.
- `loader.py` and `elf.py` read the dynamic loader's and a library's tables, and `initialisers.py` recovers the symbols
  of a stripped library.
"""
