"""The manual's snippets run, and what it refers to exists."""

import re

import pytest
from support import ROOT, run_python

PAGES = {path.name: path for path in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}
SNIPPETS = {name: re.findall(r"```python\n(.*?)```", path.read_text(), re.DOTALL) for name, path in PAGES.items()}
LINK_INSTEAD_OF_LAUNCHING = """
import collections, cppyy_cuda, numba, numpy
from numba import cuda
cuda.dispatcher.CUDADispatcher.__getitem__ = lambda f, _: lambda *a: cppyy_cuda.compile(f, tuple(map(numba.typeof, a)))
def to_device(instance, writable=False):
    from cppyy_cuda.jit import types
    stock = numba.typeof(instance)
    numba_type = types.InstanceType(stock.cls, stock.schema, writable)
    return type("Copy", (), {"_numba_type_": numba_type, "copy_to_host": lambda _: instance})()
cppyy_cuda.to_device = to_device
cuda.is_available = lambda: False
def ufunc(f, stock=cppyy_cuda.ufunc):
    from cppyy_cuda.jit.backends.numba_cuda import offline
    def call(*arrays):
        with offline.pretending_device((9, 0)):
            return stock(f).element_for([numpy.asarray(array).flat[0] for array in arrays]).results
    return call
def kernel(f, stock=cppyy_cuda.kernel):
    return collections.defaultdict(lambda: lambda *given: stock(f).dispatcher_for(len(given))[1, 1](*given))
cppyy_cuda.ufunc, cppyy_cuda.kernel = ufunc, kernel
"""


@pytest.mark.parametrize("page", [name for name in PAGES if SNIPPETS[name]])
def test_snippets(device, page, tmp_path):
    script = "\n".join([LINK_INSTEAD_OF_LAUNCHING * (device.name == "link"), *SNIPPETS[page], "print('done')"])
    done = run_python(script, tmp_path, check=False)
    if "glm.hpp' file not found" in done.stderr:
        pytest.skip("GLM is not installed")
    assert done.stdout.endswith("done\n"), done.stderr


@pytest.mark.parametrize("page", PAGES)
def test_links_and_named_tests_exist(page):
    text, tests = PAGES[page].read_text(), "".join(path.read_text() for path in (ROOT / "tests").glob("*.py"))
    assert [
        link
        for link in re.findall(r"\]\((?!http)([^)#]+)", re.sub(r"(?s)```.*?```|`[^`\n]*\]\([^`\n]*`(?= \|)", "", text))
        if not (PAGES[page].parent / link).exists()
    ] == []
    assert [name for name in re.findall(r"`(test_\w+)`", text) if f"def {name}(" not in tests] == []
