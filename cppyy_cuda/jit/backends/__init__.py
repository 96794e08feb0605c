"""Everything that depends on the private names of one Numba, so that the rest of jit/ needs none of them.

Start with backend.py. tests/test_assumptions.py states what each hook assumes, and is the first place to look when
Numba or numba-cuda is upgraded.

    protocols.py      the types of Numba's objects, as far as this package uses them
    backend.py        one copy of Numba's compiler, and the hooks in its passes and its type inference
    numba_ir.py       conventions of Numba's IR that have no public name
    dispatchers.py    calling, resetting and pickling the dispatchers of any back end
    patching.py       replacing an attribute, a method or an import
    numba_cuda/       the link, launch and cache of numba-cuda's kernels
    numba_cuda_mlir/  the second back end, which builds on all the rest of jit/
"""
