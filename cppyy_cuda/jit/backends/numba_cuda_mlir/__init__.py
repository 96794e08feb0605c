"""The second back end: lets kernels of numba-cuda-mlir call C++, through the same typing, lowering and storage.

numba-cuda-mlir has its own copy of Numba's front end, with type classes of its own, and writes MLIR in place of LLVM
IR. So our passes see its types through a translation. What they leave in the IR is lowered to LLVM IR as for
numba-cuda, and outlined: each action becomes a small function that the MLIR calls. LTO inlines those again. The result
has the parameters of a numba-cuda kernel, and is linked, cached and launched as one.

    twins.py         translates types, in both directions
    backend.py       the `Backend` through which our passes and typing rules get into this compiler
    legalisation.py  makes actions of the statements that MLIR's lowering could not take
    outlining.py     lowers the actions to LLVM IR, and extracts a function from each
    leaves.py        takes MLIR's values apart into the scalars of those functions, and puts them together
    lowering.py      the hooks in MLIR's lowering, which emit the calls
    entries.py       links the code that is called from outside MLIR: kernels, and functions that C++ calls
    kernels.py       launches and caches a kernel, and compiles one with no GPU

An action is what our passes put in the IR in place of a C++ operation: see jit/lowering/actions.py.

Unlike the rest of backends/, this folder uses all of jit/. It is imported only after numba-cuda-mlir is.
"""
