"""The list of all workarounds. Where two insert text at one offset, that of the earlier comes first."""

from cppyy_cuda.rewrite.workarounds import (
    allocations,
    attributes,
    bases,
    dependent_guards,
    exact_math,
    flexible_arrays,
    friends,
    global_math,
    host_clock,
    math_builtins,
    own_names,
    self_comparisons,
    stack_allocations,
    statement_expressions,
    subobjects,
    temporaries,
    underlying_types,
    variadic_arguments,
    wide_constants,
)
from cppyy_cuda.rewrite.workarounds.interface import Workaround

WORKAROUNDS: tuple[Workaround, ...] = (
    stack_allocations.work_around,  # `alloca` is missing.
    statement_expressions.work_around,  # `({ ... })` is rejected.
    variadic_arguments.work_around,  # A class is not put where `va_arg` reads it.
    flexible_arrays.work_around,  # A member `T items[]` is rejected.
    bases.work_around,  # A base class that ends in padding is misplaced.
    attributes.work_around,  # `packed` and `aligned` are ignored in most spellings.
    friends.work_around,  # `friend class X;` does not see a using-declaration.
    allocations.work_around,  # `new A(f())` copies an aggregate.
    temporaries.work_around,  # A temporary behind a reference to an aggregate dies early.
    subobjects.work_around,  # So does one behind a reference to its element.
    dependent_guards.work_around,  # So does one in an aggregate's element.
    underlying_types.work_around,  # A plain enum is signed.
    self_comparisons.work_around,  # A constant NaN equals itself.
    exact_math.work_around,  # `log2(8.0)` is under 3.
    wide_constants.work_around,  # A `const long double` is folded as a double.
    global_math.work_around,  # The global `abs` and `sqrt` have overloads that the host lacks.
    host_clock.work_around,  # `clock()` counts cycles.
    math_builtins.work_around,  # `__builtin_tan` and its like are missing.
    own_names.work_around,  # Built-in names such as `rsqrt` win over the user's.
)
