"""Makes a C++ functor of a compiled Python function, so that it can be passed to C++.

The functor is a generated struct that holds the captured values, and has an `operator()` for each list of argument
types with which C++ calls it. Those are found by iteration to a fixed point. While it searches, the struct also has a
template `operator()` that makes the compiler warn, naming the types of a call that no overload covers. Numba types the
function for those, the overload is added, and the call is compiled again.

Each overload calls a callback, a C function that lowering/callbacks.py emits.
"""

import functools
import inspect
import weakref
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from numba import types

from cppyy_cuda.errors import Refusal
from cppyy_cuda.jit import types as ours
from cppyy_cuda.jit.backends import dispatchers
from cppyy_cuda.jit.backends.protocols import Dispatcher
from cppyy_cuda.reflect import cling, definitions, probe
from cppyy_cuda.reflect import types as cpp
from cppyy_cuda.reflect.expressions import Expression

MOST_SIGNATURES = 16
# These are registries. A label is part of names in Cling, which last as long as the process, so none is used twice.
_labels: weakref.WeakKeyDictionary[Dispatcher, dict[types.Type | None, str]] = weakref.WeakKeyDictionary()
_label_counts: Counter[str] = Counter()


def _label(function: types.Type) -> str:
    """Returns a label for a function with the types of its captures.

    It is unique in this process, and the same in the next run of the program, so that the disk cache can be hit.
    """
    dispatcher = dispatcher_type(function).dispatcher
    known = _labels.setdefault(dispatcher, {})
    captures = captures_of(function)
    if captures not in known:
        _label_counts[name := dispatcher.py_func.__qualname__] += 1
        known[captures] = f"{name} {_label_counts[name]}"
    return known[captures]


def _cpp_type(ty: types.Type, function: str) -> cpp.Sized:
    """Returns the C++ type of an argument or of the result of the named Python function, or raises `Refusal`."""
    this = None if isinstance(ty, types.Optional) else ours.as_object(ty)
    if this and not this.nullable:
        return this.ctype
    if isinstance(ty, types.CPointer) and (element := ours.element_of(ty.dtype)):
        return cpp.Pointer(element)
    if number := ty.ctype if isinstance(ty, ours.AddressType) else ours.element_of(types.unliteral(ty)):
        return number
    raise Refusal(f"C++ calls the Python function {function}, and has no type for its {ty}")


def is_function(ty: types.Type) -> bool:
    """Says whether a value is a dispatcher or an adapted function (see adapters.py).

    An adapted function is a tuple of `Marker.ADAPTED`, a dispatcher, and the values that it has captured. That
    dispatcher takes two tuples: those values, and the arguments.
    """
    return isinstance(ty, types.Dispatcher) or ours.marker_of(ty) is ours.Marker.ADAPTED


def dispatcher_type(function: types.Type) -> types.Dispatcher:
    """Returns the type of the dispatcher behind a type for which `is_function` holds."""
    return function if isinstance(function, types.Dispatcher) else function[1]


def word_count(captures: types.Type) -> int:
    """Returns a number of 64-bit words that is enough to hold a value of this type."""
    count = 0
    for part in ours.parts(captures):
        if isinstance(part, types.Array):
            count += 5 + 2 * part.ndim
        elif part == ours.WIDE:
            count += 4  # It has two, and padding may come before it and at the end of its tuple.
        elif not isinstance(part, types.BaseTuple):
            count += 2 if isinstance(part, types.Complex) else getattr(part, "num_elements", 1)
    return count


def captures_of(function: types.Type) -> types.Type | None:
    """Returns the type of the tuple that a function has captured, or None if it has captured nothing."""
    return function[2] if not isinstance(function, types.Dispatcher) and len(function[2]) else None


@dataclass(frozen=True)
class Callback:
    """A Python function for one list of C++ argument types, `given`, as a C function.

    That takes the addresses of the result, of any captures and of each argument, and returns whether Python raised.
    """

    function: types.Type
    given: tuple[cpp.Sized, ...]

    @property
    def pointer_count(self) -> int:
        """The number of the C function's parameters."""
        return len(self.given) + (2 if captures_of(self.function) else 1)

    @property
    def parameters(self) -> list[cpp.Sized]:
        """The C++ types that Python gets. Numba has no `long double`, so that is a `double`."""
        return [cpp.SCALARS["double"] if ctype.name == "long double" else ctype for ctype in self.given]

    @property
    def argument_types(self) -> tuple[types.Type, ...]:
        """The Numba types of the parameters."""
        return tuple(ours.of_result(cpp.Result(ctype)) for ctype in self.parameters)

    @functools.cached_property
    def result(self) -> cpp.Type:
        """The C++ type of the result. This compiles the function, and raises if it cannot take the arguments."""
        callee, arguments = dispatcher_type(self.function), self.argument_types
        name = callee.dispatcher.py_func.__name__
        if callee is not self.function:
            arguments = (self.function[2], types.Tuple(arguments))
        try:
            inspect.signature(callee.dispatcher.py_func).bind(*arguments)
        except TypeError as error:
            raise Refusal(f"C++ calls the Python function {name} with {len(self.given)} arguments: {error}") from None
        signature = callee.get_call_type(callee.dispatcher.typingctx, arguments, {})
        if signature is None:
            raise Refusal(f"the Python function {name} cannot take ({', '.join(t.name for t in self.given)})")
        return cpp.Void() if signature.return_type == types.none else _cpp_type(signature.return_type, name)

    @functools.cached_property
    def name(self) -> str:
        """The symbol of the C function. On the host it names a pointer to the function."""
        spellings = [ctype.spelling for ctype in (self.result, *self.given)]
        return f"cppyy_cuda_callback_{cpp.digest(repr((_label(self.function), spellings)))}"

    def overload(self) -> str:
        """Declares the C function to the compiler, and returns the source of the `operator()` that calls it."""
        pointers = ", ".join(["void*"] * self.pointer_count)
        definitions.define(
            self.name,
            f'#ifdef __CUDA_ARCH__\nextern "C" __device__ int {self.name}({pointers});\n'
            f"#else\nint (*{self.name})({pointers});\n#endif",
        )
        declared = [
            f"const {ctype.spelling}& a{i}" if isinstance(ctype, cpp.Class) else f"{ctype.spelling} a{i}"
            for i, ctype in enumerate(self.parameters)
        ]
        result, passed = self.result.spelling, "".join(f", a{i}" for i in range(len(declared)))
        if captures_of(self.function):
            passed = f", captures{passed}"
        call = f"cppyy_cuda::call_back<{result}>([](auto... p) {{ return {self.name}(p...); }}{passed})"
        return f"{result} operator()({', '.join(declared)}) const {{ return {call}; }}"


@dataclass(frozen=True)
class Functor:
    """The C++ struct for a Python function, with one `operator()` for each callback."""

    function: types.Type
    callbacks: tuple[Callback, ...] = ()
    # During the search, this is the label of the call. The struct then takes any other arguments too, and the compiler
    # warns of them. It warns once for each struct, so each call needs a struct of its own.
    searching: str = ""

    @property
    def python_name(self) -> str:
        """The function's name, for messages."""
        return str(dispatcher_type(self.function).dispatcher.py_func.__name__)

    @property
    def word_count(self) -> int:
        """The size of the captures, in words of 64 bits."""
        captures = captures_of(self.function)
        return word_count(captures) if captures else 0

    def define(self) -> str:
        """Declares the struct to the compiler, if it is new, and returns its name.

        Its static `make` takes the address of any captures, and then that of each callback. Without captures, it also
        converts to a pointer to a function.
        """
        parts = _label(self.function), [callback.name for callback in self.callbacks], self.searching
        name = f"cppyy_cuda_functor_{cpp.digest(repr(parts))}"
        probe.prepare()
        members = [callback.overload() for callback in self.callbacks]
        if self.searching:
            known = (", ".join(ctype.spelling for ctype in callback.given) for callback in self.callbacks)
            new = "".join(f" && !is_same<List<Decayed<A>...>, List<{given}>>" for given in known)
            generic = (
                f"template <class... A, class = If<true{new}>> typename Guess<Decayed<A>...>::type operator()(A&&...) "
                f"const {{ called_with<{name}, Decayed<A>...>(); return {{}}; }}"
            )
            for helper in ("If<", "is_same<", "List<", "Decayed<", "Guess<", "called_with<"):
                generic = generic.replace(helper, f"cppyy_cuda::{helper}")
            members.append(generic)
        parameters, copy = [f"void* p{i}" for i in range(len(self.callbacks))], ""
        if self.word_count:
            members.append(f"long captures[{self.word_count}];")
            parameters.insert(0, "void* words")
            # Word by word, as a memcpy would stay in local memory.
            copy = ", ".join(f"((long*)words)[{i}]" for i in range(self.word_count))
        else:
            members.append(
                "template <class R, class... A> operator cppyy_cuda::FunctionPointer<R, A...>() const"
                f" {{ return [](A... a) {{ return static_cast<R>({name}()(a...)); }}; }}"
            )
        kept = "".join(f"{c.name} = (decltype({c.name}))p{i}; " for i, c in enumerate(self.callbacks))
        made = f"#ifndef __CUDA_ARCH__\n{kept}\n#endif\nreturn {{{copy}}};"
        members.append(f"static {name} make({', '.join(parameters)}) {{\n{made} }}")
        source = "\n".join([f"struct {name} {{", *members, "};"])
        definitions.define(name, cling.warning_of(source, "deprecated-declarations") if self.searching else source)
        return name


def _starting(function: types.Type, call: str) -> Functor:
    """Returns the functor that a search starts from. One with declared signatures has just those, and no search."""
    dispatcher = dispatcher_type(function).dispatcher
    declared, name = dispatchers.declared_signatures(dispatcher), dispatcher.py_func.__name__
    callbacks = tuple(Callback(function, tuple(_cpp_type(ty, name) for ty in s.args)) for s in declared)
    return Functor(function, callbacks, searching="" if declared else call)


def _functions_in(ty: types.Type) -> list[types.Type]:
    if is_function(ty):
        return [ty]
    return [function for item in ty for function in _functions_in(item)] if isinstance(ty, types.BaseTuple) else []


Functors = dict[types.Type, Functor]


def discover(call: str, given: Sequence[types.Type], spell: Callable[[Functors], Expression | None]) -> Functors:
    """Returns the finished functor for each Python function among a call's arguments.

    `call` is a label that no other call has, and `spell` returns the call's expression with given functors. What C++
    passes next may depend on an earlier result, so each round learns one signature. Raises `Refusal` if that does not
    end within `MOST_SIGNATURES` rounds.
    """
    functors = {ty: _starting(ty, call) for whole in given for ty in _functions_in(whole)}
    if not functors:
        return {}
    for _ in range(MOST_SIGNATURES):
        searching = {functor.define(): functor for functor in functors.values() if functor.searching}
        # Finding the spelling may use up the warnings, so it is done with other structs.
        trials = {ty: replace(f, searching=f.searching and f"{call} spelling") for ty, f in functors.items()}
        expression = spell(trials) if searching else None
        for ty, trial in trials.items():
            if expression:
                pattern = expression.pattern.replace(trial.define(), functors[ty].define())
                expression = replace(expression, pattern=pattern)
        calls = (
            [warning for warning in probe.functor_calls(expression) if warning.functor in searching]
            if expression
            else []
        )
        if not calls:
            return {ty: replace(functor, searching="") for ty, functor in functors.items()}
        functor = searching[calls[0].functor]
        callback = Callback(functor.function, calls[0].argument_types())
        functors[functor.function] = replace(functor, callbacks=(*functor.callbacks, callback))
    raise Refusal(f"C++ calls a Python function with more than {MOST_SIGNATURES - 1} lists of argument types")
