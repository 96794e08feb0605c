"""Turns a compiled Python kernel and the C++ that it calls into one linked and checked `Program`.

Start with pipeline.py, which lists the stages and the PTX passes in order. build.py is the entry point: it puts the
disk cache in front of the pipeline.

    Input        needs.py, kernel.py         What the compiled Python needs from C++
    Units        plan.py, units.py           Which C++ is compiled
                 binding.py                  Which definition each of its names means, helped by vague_linkage.py
                 c_library.py                The functions of libc that only their callers compile
    Link         linked.py, passes/          The linked PTX, and the passes that edit it
    Resolution   resolution.py               What to do about each symbol that the link leaves undefined, helped by
                                             variables.py, static_storage.py and builtin_names.py. portable_branches.py
                                             takes a library's other branch where its x86 code cannot compile
    Analysis     analysis/, placement.py     What the kernel reads and writes, and so where its arguments go
    Checks       checks.py                   What a kernel may not do, helped by sharing.py, object_checks.py and
                                             per_thread_names.py. explain.py words a refusal in the user's terms
    Output       program.py, assembly.py     The result. dependencies.py says when a cached one still holds
"""
