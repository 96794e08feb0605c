"""What can only end in a stop neither refuses a kernel nor runs, and `host_code="stop"` covers the rest."""

import re

import cppyy_cuda  # isort: skip
import cppyy
import numpy as np
import pytest
from isolation import isolated, program
from support import DEBUG, cuda, link, recording_programs

from cppyy_cuda.link.passes import stops

LOG = '#include <fstream>\nvoid note(int x) { std::ofstream("log") << x; }'
HARMLESS = {
    "writing a static": "int errors; void die() { ++errors; abort(); } double t(int x) { if (x < 0) die(); return x; }",
    "a log in a function that comes back": f"{LOG} double t(int x) {{ if (x < 0) {{ note(x); exit(1); }} return x; }}",
    "a function that is not inlined": f"""{LOG} __attribute__((noinline)) void die(int x) {{ note(x); abort(); }}
        double t(int x) {{ if (x < 0) die(x); return x; }}""",
    "a function that cannot be compiled": """int code(int x) { __float128 q = x; return q * q; }
        double t(int x) { if (x < 0) exit(code(x)); return x; }""",
    "a loop that formats": """std::string text(int n) { std::ostringstream s; while (n++) s << n; return s.str(); }
        template <class E> void give_up(const E& e) { throw e; }
        double t(int x) { if (x < 0) { auto why = text(x); puts(why.c_str()); give_up(std::range_error(why)); } return x; }""",
    "a handler that the host may set": """void (*handler)(int); FILE* stream;
        void error(int x) { if (handler) return handler(x); if (!stream) stream = stderr; fprintf(stream, "%d", x); abort(); }
        double t(int x) { if (x < 0) error(x); return x; }""",
    "an exception that is only made": """struct Own : std::invalid_argument { using invalid_argument::invalid_argument; };
        double t(int x) { Own e(std::string(x, 'a')); std::logic_error copy = e; return strlen(copy.what()); }""",
}
REACHED = {
    "after which the function goes on": f"{LOG} double t(int x) {{ if (x < 0) note(x); if (x < -5) abort(); return x; }}",
    "in a loop that may end well": f"{LOG} double t(int x) {{ for (; x < 0; ++x) {{ note(x); assert(x != -9); }} return x; }}",
    "whose result decides": """bool fine(int x) { __float128 q = x; return q * q > 1; }
        double t(int x) { if (x < 0 && !fine(x)) abort(); return x; }""",
    "whose result is an object": """std::pair<int, int> two(int x) { __float128 q = x; return {q * q, 1}; }
        double t(int x) { if (x == 1) abort(); return x < 0 ? two(x).first : x; }""",
    "whose output decides": """void check(int x, bool* ok) { __float128 q = x; *ok = q * q > 1; }
        double t(int x) { if (bool ok = false; x < 0) { check(x, &ok); if (!ok) abort(); } return x; }""",
    "that sets a member": """struct C { bool ok = false; void check(int x) { __float128 q = x; ok = q * q > 1; } };
        double t(int x) { if (C c; x < 0) { c.check(x); if (!c.ok) abort(); } return x; }""",
    "that has no definition": "int absent(int) __attribute__((weak)); double t(int x) { return x < 0 ? absent(x) : x; }",
}


def calling_t(out, x):
    out[0] = cppyy.gbl.t(x)


def run_where_it_may_fail(source, settings):
    """Gives the refusal, or else what a bad argument raises."""
    cppyy_cuda.configure(on_throw="raise", **settings)
    cppyy.cppdef(source)
    kernel, out = cuda.jit(calling_t), np.zeros(1)
    try:
        with recording_programs() as programs:
            kernel[1, 1](out, 3)
    except cppyy_cuda.CompileError as error:
        return str(error)
    assert stops.PREFIX in "".join(programs[-1].ptx)
    assert out[0] == 3
    with pytest.raises(RuntimeError) as caught:
        kernel[1, 1](out, -3)
    return str(caught.value)


@pytest.mark.parametrize("name", HARMLESS)
def test_an_error_path_refuses_nothing(device, name):
    cppdef = program(HARMLESS[name])
    assert isolated(cppdef.refusal, device.name) == ""


@pytest.mark.parametrize("options", [{}, DEBUG, {"lineinfo": True}])
def test_an_error_path_is_cut_however_the_kernel_is_compiled(options):
    assert isolated(links, HARMLESS["a function that is not inlined"], options)


def links(source, options):
    cppyy.cppdef(source)
    return link(calling_t, 3, **options).cubin[:4] == b"\x7fELF"


@pytest.mark.gpu
@pytest.mark.parametrize("name", list(HARMLESS)[:3])
def test_a_thread_on_an_error_path_gets_the_stop_at_its_end(name):
    message = isolated(run_where_it_may_fail, HARMLESS[name], {})
    assert "() was called" in message and "test_error_paths.py" in message


@pytest.mark.gpu
def test_a_cut_path_that_has_two_endings_names_both():
    source = f"{LOG} double t(int x) {{ if (x < 0) {{ note(x); if (x < -5) abort(); exit(1); }} return x; }}"
    message = isolated(run_where_it_may_fail, source, {})
    assert "abort() was called" in message and "exit() was called" in message and ", or else " in message


@pytest.mark.parametrize("name", REACHED)
def test_host_code_on_any_other_path_is_refused_with_the_remedy(name):
    assert 'host_code="stop"' in isolated(run_where_it_may_fail, REACHED[name], {})


@pytest.mark.parametrize("name", ["after which the function goes on", "that has no definition"])
@pytest.mark.gpu
def test_host_code_can_be_made_a_stop(name):
    outcome = isolated(run_where_it_may_fail, REACHED[name], {"host_code": "stop"})
    assert "runs only on the host" in outcome


@pytest.mark.gpu
def test_a_function_that_cannot_be_compiled_can_be_made_a_stop():
    outcome = isolated(run_where_it_may_fail, REACHED["whose result is an object"], {"host_code": "stop"})
    assert re.match(r"\S+:\d+: two cannot be compiled", outcome)


def test_a_stop_does_not_stand_for_a_write():
    source = "int calls; double t(int x) { return x + ++calls; }"
    assert "writes to calls" in isolated(run_where_it_may_fail, source, {"host_code": "stop"})


@pytest.mark.parametrize("settings", [{"host_code": "ignore"}, {"stack": -1}, {"stack": 1 << 30}, {"per_thread": "x"}])
def test_a_bad_setting_changes_nothing(settings):
    before = cppyy_cuda.settings.current
    with pytest.raises((ValueError, TypeError), match=next(iter(settings))):
        cppyy_cuda.configure(defines=["A"], **settings)
    assert cppyy_cuda.settings.current is before
