"""A compiled Python function as a C++ functor: an overload of `operator()` for each way in which C++ calls it."""

import functools
import inspect
import weakref
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numba
from llvmlite import ir
from numba import cuda, types

from cppyy_cuda.errors import Refusal
from cppyy_cuda.jit import types as ours
from cppyy_cuda.jit.backends import dispatchers
from cppyy_cuda.reflect import cling, definitions, entities, probe
from cppyy_cuda.reflect import types as cpp
from cppyy_cuda.reflect.expressions import Expression

MOST_SIGNATURES = 16
_POINTER = ir.IntType(8).as_pointer()
_ROOM = ours.AddressType(cpp.Pointer(cpp.Void()))
_DELIVER = entities.Proxy(entities.Function(entities.Namespace("cppyy_cuda"), "deliver"))
_labels: weakref.WeakKeyDictionary[Any, dict[types.Type | None, str]] = weakref.WeakKeyDictionary()
_namesakes: Counter[str] = Counter()


def _label(function: types.Type) -> str:
    """Unique here, and the same in the next run of the program, which the disk cache likes."""
    dispatcher = _dispatcher_type(function).dispatcher
    known = _labels.setdefault(dispatcher, {})
    captures = _captures(function)
    if captures not in known:
        _namesakes[name := dispatcher.py_func.__qualname__] += 1
        known[captures] = f"{name} {_namesakes[name]}"
    return known[captures]


def _cpp_type(ty: types.Type, function: str) -> cpp.Sized:
    this = None if isinstance(ty, types.Optional) else ours.as_object(ty)
    if this and not this.nullable:
        return this.ctype
    if isinstance(ty, types.CPointer) and (element := ours.element_of(ty.dtype)):
        return cpp.Pointer(element)
    if number := ty.ctype if isinstance(ty, ours.AddressType) else ours.element_of(types.unliteral(ty)):
        return number
    raise Refusal(f"C++ calls the Python function {function}, and has no type for its {ty}")


def is_function(ty: types.Type) -> bool:
    """An adapted function is a tuple of the marker, a dispatcher, and the values that it has captured.

    That dispatcher takes two tuples: those values, and the arguments.
    """
    return isinstance(ty, types.Dispatcher) or ours.marker_of(ty) is ours.Marker.ADAPTED


def _dispatcher_type(function: types.Type) -> types.Dispatcher:
    return function if isinstance(function, types.Dispatcher) else function[1]


def word_count(captures: types.Type) -> int:
    """Gives a number of machine words that is enough for a value."""
    count = 0
    for part in ours.parts(captures):
        if isinstance(part, types.Array):
            count += 5 + 2 * part.ndim
        elif not isinstance(part, types.BaseTuple):
            count += 2 if isinstance(part, types.Complex) else getattr(part, "num_elements", 1)
    return count


def _captures(function: types.Type) -> types.Type | None:
    return function[2] if not isinstance(function, types.Dispatcher) and len(function[2]) else None


@dataclass(frozen=True)
class Callback:
    """One overload, as a C function. It takes the addresses of the result, of any captures and of each argument."""

    function: types.Type
    given: tuple[cpp.Sized, ...]

    @property
    def _pointer_count(self) -> int:
        return len(self.given) + (2 if _captures(self.function) else 1)

    @property
    def parameters(self) -> list[cpp.Sized]:
        return [cpp.SCALARS["double"] if ctype.name == "long double" else ctype for ctype in self.given]

    @property
    def argument_types(self) -> tuple[types.Type, ...]:
        return tuple(ours.of_result(cpp.Result(ctype)) for ctype in self.parameters)

    @functools.cached_property
    def result(self) -> cpp.Type:
        callee, arguments = _dispatcher_type(self.function), self.argument_types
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
        spellings = [ctype.spelling for ctype in (self.result, *self.given)]
        return f"cppyy_cuda_callback_{cpp.digest(repr((_label(self.function), spellings)))}"

    def overload(self) -> str:
        pointers = ", ".join(["void*"] * self._pointer_count)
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
        if _captures(self.function):
            passed = f", captures{passed}"
        call = f"cppyy_cuda::call_back<{result}>([](auto... p) {{ return {self.name}(p...); }}{passed})"
        return f"{result} operator()({', '.join(declared)}) const {{ return {call}; }}"

    def _wrapper(self, on_device: bool) -> Any:
        """Python of our own, so that Numba sees to defaults and conversions, and we to the life of a result."""
        names = passed = "".join(f"a{i}, " for i in range(len(self.given)))
        signature = types.none(_ROOM, *self.argument_types)
        if captures := _captures(self.function):
            names, passed = f"captures, {names}", f"captures, ({names})"
            signature = types.none(_ROOM, captures, *self.argument_types)
        elif not isinstance(self.function, types.Dispatcher):
            passed = f"(), ({names})"
        body = f"function({passed})" if self.result == cpp.Void() else f"deliver(room, function({passed}))"
        scope = {"function": _dispatcher_type(self.function).dispatcher, "deliver": _DELIVER, "__name__": __name__}
        exec(f"def callback(room, {names}): {body}", scope)
        if on_device:
            wrapper = cuda.jit(scope["callback"], device=True)
            wrapper.compile_device(signature.args)
            return wrapper
        return numba.njit(signature)(scope["callback"])

    def address(self, emit: Any) -> Any:
        """The CPU twin calls through it. The device calls by name, but NVVM drops a function that nothing uses."""
        module, context = emit.builder.module, emit.context
        if self.name not in module.globals:
            signature = ir.FunctionType(ir.IntType(32), [_POINTER] * self._pointer_count)
            function = ir.Function(module, signature, self.name)
            function.linkage = "weak_odr" if emit.backend.is_cuda else "internal"
            builder = ir.IRBuilder(function.append_basic_block())
            room, *addresses = function.args
            captured = []
            if captures := _captures(self.function):
                place = builder.bitcast(addresses.pop(0), context.get_value_type(captures).as_pointer())
                captured.append(builder.load(place, align=8))
            arguments = [
                address
                if isinstance(ctype, cpp.Class)
                else context.unpack_value(builder, ty, builder.bitcast(address, context.get_data_type(ty).as_pointer()))
                for ctype, ty, address in zip(self.given, self.argument_types, addresses, strict=True)
            ]
            wrapper = self._wrapper(emit.backend.is_cuda)
            raised = dispatchers.call_compiled(context, builder, wrapper, [room, *captured, *arguments])
            builder.ret(builder.zext(raised, signature.return_type))
        return emit.pointer(module.globals[self.name])


@dataclass(frozen=True)
class Functor:
    function: types.Type
    callbacks: tuple[Callback, ...] = ()
    # While it has the call that it is searching for, it takes any other arguments too, and the compiler warns of
    # them. It does so once for each class, so each call has its own.
    searching: str = ""

    @property
    def python_name(self) -> str:
        return str(_dispatcher_type(self.function).dispatcher.py_func.__name__)

    @property
    def word_count(self) -> int:
        captures = _captures(self.function)
        return word_count(captures) if captures else 0

    def define(self) -> str:
        """Gives the name of the C++ class."""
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
    """A function with signatures of its own has just those."""
    dispatcher = _dispatcher_type(function).dispatcher
    declared, name = dispatchers.declared_signatures(dispatcher), dispatcher.py_func.__name__
    callbacks = tuple(Callback(function, tuple(_cpp_type(ty, name) for ty in s.args)) for s in declared)
    return Functor(function, callbacks, searching="" if declared else call)


def _functions_in(ty: types.Type) -> list[types.Type]:
    if is_function(ty):
        return [ty]
    return [function for item in ty for function in _functions_in(item)] if isinstance(ty, types.BaseTuple) else []


Functors = dict[types.Type, Functor]


def discover(call: str, given: Sequence[types.Type], spell: Callable[[Functors], Expression | None]) -> Functors:
    """The functors for the Python functions among a call's arguments.

    What C++ passes next may depend on a result, so they learn one signature at a time.
    """
    functors = {ty: _starting(ty, call) for whole in given for ty in _functions_in(whole)}
    if not functors:
        return {}
    for _ in range(MOST_SIGNATURES):
        searching = {functor.define(): functor for functor in functors.values() if functor.searching}
        # Finding the spelling may use up the warnings, so other classes stand in for that.
        stand_ins = {ty: replace(f, searching=f.searching and f"{call} spelling") for ty, f in functors.items()}
        expression = spell(stand_ins) if searching else None
        for ty, stand_in in stand_ins.items():
            if expression:
                pattern = expression.pattern.replace(stand_in.define(), functors[ty].define())
                expression = replace(expression, pattern=pattern)
        calls = [found for found in probe.functor_calls(expression) if found.functor in searching] if expression else []
        if not calls:
            return {ty: replace(functor, searching="") for ty, functor in functors.items()}
        functor = searching[calls[0].functor]
        callback = Callback(functor.function, calls[0].argument_types())
        functors[functor.function] = replace(functor, callbacks=(*functor.callbacks, callback))
    raise Refusal(f"C++ calls a Python function with more than {MOST_SIGNATURES} lists of argument types")
