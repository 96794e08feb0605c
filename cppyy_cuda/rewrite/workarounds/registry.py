"""The list of all workarounds. Where two insert text at one offset, that of the earlier comes first."""

from cppyy_cuda.rewrite.workarounds import allocations, attributes, bases, friends, global_math, own_names, temporaries
from cppyy_cuda.rewrite.workarounds.interface import Workaround

WORKAROUNDS: tuple[Workaround, ...] = (
    bases.work_around,  # A base class that ends in padding is misplaced.
    attributes.work_around,  # `packed` and `aligned` are ignored in most spellings.
    friends.work_around,  # `friend class X;` does not see a using-declaration.
    allocations.work_around,  # `new A(f())` copies an aggregate.
    temporaries.work_around,  # A temporary behind a reference to an aggregate dies early.
    global_math.work_around,  # The global `abs` and `sqrt` have overloads that the host lacks.
    own_names.work_around,  # Built-in names such as `rsqrt` win over the user's.
)
