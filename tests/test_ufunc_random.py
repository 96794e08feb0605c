"""`ufunc` against `np.vectorize` over cppyy, for seeded random signatures, shapes, strides and dtypes."""

import os

import cppyy_cuda  # isort: skip
import numpy as np
import pytest
from numba import cuda
from support import cpp

TYPES = {"double": "f8", "float": "f4", "int": "i4", "long": "i8", "short": "i2", "unsigned int": "u4", "bool": "?"}
COUNT = int(os.environ.get("CPPYY_CUDA_PROGRAMS", 12))


def pick(random, choices):
    return list(choices)[random.integers(len(choices))]


def random_function(random):
    """Gives C++ that has `f`, and `whole`, which returns all that `f` gives."""
    inputs = [pick(random, TYPES) for _ in range(random.integers(1, 4))]
    result, outputs = pick(random, TYPES), [pick(random, TYPES) for _ in range(random.integers(3))]
    declared = [f"{pick(random, [name, f'const {name}&'])} a{at}" for at, name in enumerate(inputs)]
    names = ", ".join(f"a{at}" for at in range(len(inputs)))
    total = " + ".join(f"{at + 1.25} * a{at}" for at in range(len(inputs)))
    references = "".join(f", {name}& b{at}" for at, name in enumerate(outputs))
    stores = "".join(f"b{at} += ({name})({total} + {at}); " for at, name in enumerate(outputs))
    locals_ = "".join(f"{name} b{at}{{}}; " for at, name in enumerate(outputs))
    passed = "".join(f", b{at}" for at in range(len(outputs)))
    source = f"""{result} f({", ".join(declared)}{references}, int k = 2) {{ {stores}return ({result})(({total}) * k); }}
        double whole({", ".join(declared)}, int which) {{ {locals_}auto r = f({names}{passed});
            double all[] = {{double(r){"".join(f", double(b{at})" for at in range(len(outputs)))}}}; return all[which]; }}"""
    return cpp(source), inputs, [result, *outputs]


def random_array(random, shape, ctype):
    """Gives an array that broadcasts to the shape, with its axes in any order, with gaps, or backwards."""
    own = [length if random.random() < 0.7 else 1 for length in shape[random.integers(len(shape) + 1) // 2 :]]
    suitable = [code for code in TYPES.values() if code[0] != "f" or ctype in ("double", "float")]
    dtype = "?" if ctype == "bool" else pick(random, [code for code in suitable if code != "?"])
    order, steps = random.permutation(len(own)), [pick(random, [1, 1, 2, -1]) for _ in own]
    values = (
        np.asarray(random.uniform(0, 9, [2 * own[axis] for axis in order])).astype(dtype).transpose(np.argsort(order))
    )
    return values[(*(slice(None, None, step) for step in steps), ...)][(*(slice(length) for length in own), ...)]


def on_the_device(array):
    """Gives an array on the device with the same strides."""
    start, end = np.lib.array_utils.byte_bounds(array)
    whole = array.base if array.base is not None else array
    first = np.lib.array_utils.byte_bounds(whole)[0]
    memory = cuda.to_device(np.frombuffer(whole.tobytes("A"), "u1"))
    interface = array.__array_interface__ | {
        "data": (memory.device_ctypes_pointer.value + array.ctypes.data - first, False)
    }
    return type("Foreign", (), {"__cuda_array_interface__": interface, "memory": memory})() if end > start else array


@pytest.mark.parametrize("target", ["cpu", "parallel", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("seed", range(COUNT))
def test_it_agrees_with_vectorize(seed, target):
    random = np.random.default_rng(seed)
    ns, inputs, outputs = random_function(random)
    shape = random.integers(1, 5, random.integers(4)).tolist()
    arrays = [random_array(random, shape, ctype) for ctype in inputs]
    given = [on_the_device(each) if target == "cuda" and random.random() < 0.6 else each for each in arrays]
    found = cppyy_cuda.ufunc(ns.f, target=target)(*given)
    one = np.vectorize(lambda *numbers: ns.whole(*numbers), otypes=[float])
    for at, (result, ctype) in enumerate(zip(found if len(outputs) > 1 else [found], outputs, strict=True)):
        expected = one(*(each.astype(object) for each in arrays), at)
        result = result.copy_to_host().reshape(expected.shape) if cuda.is_cuda_array(result) else result
        assert result.dtype == TYPES[ctype]
        np.testing.assert_array_equal(result, expected, strict=False)
