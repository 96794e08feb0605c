"""Ufuncs inside PyTorch, on the CPU and on a GPU if there is one. `make test-frameworks` runs these."""

import re

import cppyy_cuda  # isort: skip
import pytest
from derivative_cases import MODEL
from support import ROOT, cpp, run_python

torch = pytest.importorskip("torch")
from torch.autograd import forward_ad, gradcheck  # noqa: E402
from torch.fx.experimental.proxy_tensor import make_fx  # noqa: E402


@pytest.fixture(scope="session")
def ns():
    return cpp(MODEL)


@pytest.fixture(params=["cpu", *["cuda"] * torch.cuda.is_available()])
def tensor(request):
    torch.compiler.reset()
    return lambda *numbers, **options: torch.tensor(
        numbers, **{"dtype": torch.float64, **options}, device=request.param
    )


def test_the_manuals_example_runs(tmp_path):
    (snippet,) = re.findall(r"(?s)```python\n(.*?)```", (ROOT / "docs/frameworks.md").read_text())
    assert run_python(f"{snippet}print(round(rate.grad.item(), 3))", tmp_path).stdout == "-2.012\n"


def test_tensors_give_tensors_of_the_results_type(ns, tensor):
    t, decay = tensor(0.5, 1, dtype=torch.float32), cppyy_cuda.ufunc(ns.decay)
    torch.testing.assert_close(decay(t, t), torch.exp(-t * t))
    torch.testing.assert_close(decay(t.double(), [1.0, 2]), torch.exp(-t * tensor(1, 2)))
    torch.testing.assert_close(decay(t._neg_view(), t), torch.exp(t * t))
    torch.testing.assert_close(decay(t, t, dtype=torch.bfloat16), torch.exp(-t * t).bfloat16())
    torch.testing.assert_close(cppyy_cuda.ufunc(ns.cube)(t.bfloat16()), t.double() ** 3)
    with torch.autocast(t.device.type, torch.bfloat16):
        torch.testing.assert_close(decay(t.bfloat16(), t), torch.exp(-t * t))


@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_it_compiles_with_no_break_and_with_its_gradient(ns, tensor, backend):
    decay = cppyy_cuda.ufunc(ns.decay, grad=ns.slopes)
    model = torch.compile(lambda t, by: decay(t.T, rate=by).sin() + decay(t.T, 2.0), fullgraph=True, backend=backend)
    for count in (2, 3, 4):
        t, rate = tensor(*[[0.0, 1]] * count), tensor(0.5, requires_grad=True)
        found, expected = model(t, rate), torch.exp(-t.T * rate).sin() + torch.exp(-2 * t.T)
        torch.testing.assert_close(found, expected)
        torch.testing.assert_close(*(torch.autograd.grad(each.sum(), rate) for each in (found, expected)))


def test_an_object_is_never_stale_in_a_compiled_model(ns, tensor):
    first, second, x = ns.Gain(), ns.Gain(), tensor(1.0)
    method, function = cppyy_cuda.ufunc(first.of), cppyy_cuda.ufunc(ns.amplified)
    model = torch.compile(lambda x, gain: method(x) + 10 * function(gain, x), fullgraph=True, backend="aot_eager")
    for by in (1.0, 2.0):
        first.by, second.by = by, 3 * by
        assert [model(x, gain).item() for gain in (first, second)] == [11 * by, 31 * by]


def test_two_ufuncs_through_one_compiled_function_stay_apart(ns, tensor):
    model = torch.compile(lambda f, x: f(x), fullgraph=True, backend="aot_eager")
    assert [model(cppyy_cuda.ufunc(f), tensor(2.0)).item() for f in (ns.cube, ns.step)] == [8, 5]


def test_vmap_on_any_axis_and_with_rows(ns, tensor):
    t, decay = tensor([0.0, 1, 2], [3, 4, 5]), cppyy_cuda.ufunc(ns.decay, grad=ns.slopes)
    torch.testing.assert_close(torch.vmap(decay, (1, None))(t, t.T[:, :1]), torch.exp(-t.T[:, None] * t.T[:, :1]))
    line = cppyy_cuda.ufunc(ns.line, signature="(),(2)->()")
    torch.testing.assert_close(torch.vmap(line, (None, 1))(t[0], t), t[0, :, None] + t[1, :, None] * t[0])
    torch.testing.assert_close(torch.vmap(torch.func.grad(decay), (0, None))(t[0], t[1, 0]), -3 * torch.exp(-3 * t[0]))


def test_the_operator_passes_opcheck(ns, tensor):
    decay, t = cppyy_cuda.ufunc(ns.decay, grad=ns.slopes), tensor([0.0, 1], [2, 3]).T
    for function, numbers in ((lambda t: decay(t, t), []), (lambda t: decay(t, 0.5), [0.5])):
        (node,) = (each for each in make_fx(function)(t).graph.nodes if "cppyy_cuda" in str(each.target))
        tensors = [t.clone().requires_grad_() for _ in node.args[2]]
        assert set(torch.library.opcheck(node.target, (*node.args[:2], tensors, numbers)).values()) == {"SUCCESS"}


@pytest.mark.parametrize("grad", ["slopes", "slopes_by_reference", "slopes_in_a_struct", "python", "numeric"])
def test_gradients_in_both_modes(ns, tensor, grad):
    slopes = {"python": lambda t, rate: (-rate * ns.decay(t, rate), -t * ns.decay(t, rate)), "numeric": grad}
    decay = cppyy_cuda.ufunc(ns.decay, grad=slopes.get(grad) or getattr(ns, grad))
    inputs = tensor(0.0, 1, 2, requires_grad=True), tensor([0.5], [1], requires_grad=True)
    assert gradcheck(decay, inputs, check_forward_ad=True)
    assert gradcheck(lambda rate, t: decay(rate=rate, t=t), inputs)


def test_gradients_of_rows_and_of_several_results(ns, tensor):
    x, row = tensor(0.3, 2, requires_grad=True), tensor(1.0, 2, requires_grad=True)
    assert gradcheck(cppyy_cuda.ufunc(ns.line, signature="(),(n)->()", grad="numeric"), (x, row), check_forward_ad=True)
    assert gradcheck(lambda x: cppyy_cuda.ufunc(ns.several, grad="numeric")(x)[1:], x, check_forward_ad=True)
    assert gradcheck(lambda x: cppyy_cuda.ufunc(ns.power, grad=ns.power_slope)(3, x), x)
    assert gradcheck(lambda x: cppyy_cuda.ufunc(ns.root, grad="numeric")(x - 1, where=x > 1), x)


def test_partial_derivatives_are_never_matched_with_the_wrong_arguments(ns, tensor):
    t = tensor(1.0, requires_grad=True)
    with pytest.raises(TypeError, match="each real argument"):
        cppyy_cuda.ufunc(ns.decay["double"], grad=lambda t, rate: t)(t, 2).backward()


def test_a_derivative_that_is_not_there_raises(ns, tensor):
    x, plain, once = (
        tensor(2.0, requires_grad=True),
        cppyy_cuda.ufunc(ns.cube),
        cppyy_cuda.ufunc(ns.cube, grad="numeric"),
    )
    with torch.no_grad():
        assert plain(x).item() == 8
    with pytest.raises(RuntimeError, match="grad="):
        (plain(x) + x).backward()
    with pytest.raises(RuntimeError, match="grad="), forward_ad.dual_level():
        plain(forward_ad.make_dual(x.detach(), x.detach()))
    with pytest.raises(RuntimeError, match=r"second derivative.*grad="):
        torch.autograd.grad(once(x), x, create_graph=True)[0].backward()


def test_autograd_hears_of_out(ns, tensor):
    x, cube = tensor(2.0, requires_grad=True), cppyy_cuda.ufunc(ns.cube, grad="numeric")
    for _ in range(2):
        loss = x * (kept := tensor(2.0))
        cube(kept, out=kept)
        with pytest.raises(RuntimeError, match="inplace"):
            loss.backward()
    cube(x, out=(out := tensor(0.0)))
    assert torch.autograd.grad(out, x)[0].item() == pytest.approx(12)


def test_an_object_may_not_change_before_the_backward_pass(ns, tensor):
    gain, x = ns.Gain(), tensor(2.0, requires_grad=True)
    loss = cppyy_cuda.ufunc(gain.of, grad=gain.slope)(x)
    assert torch.autograd.grad(loss, x, retain_graph=True)[0].item() == 1
    gain.by = 2
    with pytest.raises(RuntimeError, match="changed since"):
        loss.backward()


@pytest.mark.skipif(not torch.cuda.is_available(), reason="the emulator cannot run PyTorch's kernels")
@pytest.mark.parametrize("way", ["captured", "reduce-overhead"])
def test_cuda_graphs_are_replayed_and_never_stale(ns, way):
    gain, x = ns.Gain(), torch.ones(4, dtype=torch.float64, device="cuda")
    cube, method = cppyy_cuda.ufunc(ns.cube), cppyy_cuda.ufunc(gain.of)
    if way == "captured":
        cube(x), method(x)
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            y = cube(x)
            with pytest.raises((TypeError, RuntimeError), match="to_device"):
                method(x)
        x.fill_(2)
        graph.replay()
        assert y.tolist() == [8] * 4
        return
    model = torch.compile(lambda x: method(cube(x + 1)) + 1, mode=way, fullgraph=True)
    for gain.by in (1.0, 2.0, 3.0, 4.0):
        assert model(x).tolist() == [8 * gain.by + 1] * 4
