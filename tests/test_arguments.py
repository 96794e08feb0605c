"""A wrong argument to a public function gets an error of a public class, which names the cause."""

import inspect
import pickle

import cppyy_cuda  # isort: skip
import cppyy
import numba
import numpy as np
import pytest
from support import CC, ROOT, cpp

from cppyy_cuda import settings

SOURCE = "double sq(double x) { return x * x; } struct Plain { double x; double get() const { return x; } };"
WRONG = [
    ("compile(body, (F8,), cc='sm_ninety')", TypeError, "cc must be"),
    ("compile(body, (F8,), cc=90)", TypeError, "cc must be"),
    ("compile(body, (F8,), cc=(1, 0))", ValueError, "toolkit supports"),
    ("compile(ns.sq, (F8,))", TypeError, "device=True"),
    ("compile(ns.Plain().get, (), device=True)", TypeError, "bound to an object"),
    ("compile(3, (F8,))", TypeError, "func must be"),
    ("compile(body, F8)", TypeError, "signature must be"),
    ("compile(body, (F8, F8))", TypeError, "1 parameters.*2 types"),
    ("compile(body, (F8,), device='yes')", TypeError, "device must be"),
    ("compile(body, (F8,), cc=CC, fastmaths=True)", TypeError, "fastmaths"),
    ("export(3, {'f': (ns.sq, (F8,))})", TypeError, "folder must be"),
    ("export(folder, [ns.sq])", TypeError, "functions must be"),
    ("export(folder, {})", ValueError, "at least one"),
    ("export(folder, {'f': ns.sq})", TypeError, "signature"),
    ("export(folder, {'f': (ns.sq, F8)})", TypeError, "signature must be"),
    ("export(folder, {'f': ('sq', (F8,))})", TypeError, "the function for 'f'"),
    ("export(folder, {'f': (ns.sq, (numba.types.unicode_type,))})", TypeError, "numbers and arrays"),
    ("export(folder, {'f': (ns.sq, (F8,))}, cc=[])", TypeError, "cc must be"),
    ("export(folder, {3: (ns.sq, (F8,))})", TypeError, "must be a string"),
    ("export(folder, {'a b': (ns.sq, (F8,))})", ValueError, "no identifier"),
    ("export(folder, {'\\ufb01t': (ns.sq, (F8,))})", ValueError, "another identifier"),
    ("export(folder, {'lambda': (ns.sq, (F8,))})", ValueError, "keyword"),
    ("export(folder, {'__path__': (ns.sq, (F8,))})", ValueError, "underscore"),
    ("export(folder, {'dtypes': (ns.sq, (F8,))})", ValueError, "structs"),
    ("kernel(body)", TypeError, "__global__"),
    ("kernel(ns.sq)", TypeError, "not __global__"),
    ("kernel(ns.Plain().get)", TypeError, "bound to an object"),
    ("ufunc(3)", TypeError, "C\\+\\+ function"),
    ("ufunc(ns.Plain)", TypeError, "C\\+\\+ function"),
    ("to_device(np.ones(2))", TypeError, "not ndarray"),
    ("to_device(null)", ValueError, "null pointer"),
    ("to_device(ns.Plain(), writable='no')", TypeError, "writable must be"),
    ("pointer(np.ones(2))", TypeError, "device array"),
    ("dtype(float)", TypeError, "not a C\\+\\+ class"),
    ("dtype(ns.Base)", TypeError, "virtual functions"),
    ("record(ns.Plain)", TypeError, "instance"),
    ("record(null)", ValueError, "null pointer"),
    ("cudadef(b'')", TypeError, "string"),
    ("configure(stack=64, on_throw='ignore')", ValueError, "on_throw must be"),
    ("configure(host_code=True)", ValueError, "host_code must be"),
    ("configure(stack=1.5)", TypeError, "stack must be"),
    ("configure(stack=-1)", ValueError, "stack must be"),
    ("configure(defines=3)", TypeError, "defines must be"),
    ("configure(per_thread=[3])", TypeError, "each of per_thread"),
    ("configure(nvrtc_options=3)", TypeError, "nvrtc_options must be"),
    ("configure(fma=1)", TypeError, "fma must be"),
    ("configure(long_double=True)", ValueError, "long_double must be"),
    ("configure(stak=1)", TypeError, "stak"),
]


def test_wrong_arguments_are_named_and_change_nothing(tmp_path):
    ns, before = cpp(SOURCE + "struct Base { virtual ~Base() {} };"), settings.current
    scope = {name: getattr(cppyy_cuda, name) for name in cppyy_cuda.__all__}
    scope |= {"ns": ns, "numba": numba, "np": np, "F8": numba.float64, "CC": CC, "folder": tmp_path / "package"}
    scope |= {"body": lambda x: None, "null": cppyy.bind_object(0, ns.Plain)}
    for call, kind, cause in WRONG:
        with pytest.raises(kind, match=cause) as caught:
            eval(call, scope)
        assert caught.type is kind, call
    assert settings.current == before and not list(tmp_path.iterdir())


def test_each_public_function_has_its_file_and_its_reference():
    reference = (ROOT / "docs/reference.md").read_text()
    for name in set(cppyy_cuda.__all__) - {"CompileError"}:
        function = getattr(cppyy_cuda, name)
        assert function.__wrapped__.__module__ == f"cppyy_cuda.api.{name}"
        assert pickle.loads(data := pickle.dumps(function)) is function and b"api" not in data
        section = reference.partition(f"### {name}\n")[2].partition("\n#")[0]
        assert [parameter for parameter in inspect.signature(function).parameters if parameter not in section] == []
