"""Sends C++ to other processes: in pickles, and in exported packages. Both are stored formats, which must keep opening.

For pickles, start at `pickles.py`, which writes and reads one.

- `pickle_format.py` defines the record that a pickle holds.
- `sending.py` finds the C++ that a value needs, and `receiving.py` defines it in another process.
- `payload.py` pickles the value itself, with cppyy's objects given by their C++ names.
- `any_instance.py` has the one class that a payload needs for declared signatures.
- `instances.py` turns an instance and the memory that it owns into bytes, and back.
- `reducers.py` migrates pickles of format version 1, which name it.

For exported packages, which `api/export.py` compiles:

- `freezing.py` gives the variables the host's present values, and `frozen_image.py` does so for those with pointers.
- `package_folder.py` writes the files without harming any others.
- `package_loader.py` is copied into each package as its `__init__.py`, and `package_arrays.py` if it has a ufunc.
"""
