"""The reader of PTX, and the analysis of what a kernel writes."""

import numpy as np
import pytest
from support import Target, cpp, cuda, program_of

from cppyy_cuda.link.analysis import points_to, solver
from cppyy_cuda.link.analysis.effects import Effect
from cppyy_cuda.link.passes.dead_frames import without_dead_frames
from cppyy_cuda.ptx import instructions
from cppyy_cuda.ptx.symbol_graph import Module
from cppyy_cuda.rewrite.generated import AddressTable

HEAD = (
    ".version 8.0\n.target sm_90\n.address_size 64\n.extern .global .b8 g[64];\n.extern .func unseen(.param .b64 a);\n"
)


def kernel(body, before=""):
    return f"""{HEAD}{before}\n.visible .entry k(.param .u64 k_param_0)\n{{
        .local .align 8 .b8 __local_depot0[64]; .reg .b64 %rd<9>;
        mov.u64 %SPL, __local_depot0; ld.param.u64 %rd0, [k_param_0]; mov.u64 %rd1, g;
        {body}\n ret;\n}}\n"""


def verdict(text):
    effects = points_to.analyse(Module(text), "k", [], {}, AddressTable())
    return "written" if effects.roots(Effect.WRITTEN) else "perhaps" if effects.roots(Effect.PERHAPS_WRITTEN) else "no"


def test_statements_are_read_whatever_surrounds_them():
    body = instructions.read(
        kernel("""// st.u8 [g], 0;
        .loc 1 2 3
        $L__BB0_1: { .reg .b64 t; @!%p1 ld.global.nc.L1::evict_last.v2.u64 {t, %rd2}, [g+-8]; } /* ; */
        prototype_0 : .callprototype ()_ (.param .b64 _);
        call.uni (r),
        %rd2, (a, b), prototype_0; 12 monkeys;""").removeprefix(HEAD)
    )
    load, call, other = body.instructions[3:6]
    assert (load.opcode, load.space, load.width) == ("ld", "global", 8)
    assert [operand[:3] for operand in load.operands] == [(("t", "%rd2"), None, False), (("g",), -8, True)]
    assert [operand.names for operand in call.operands] == [("r",), ("%rd2",), ("a", "b"), ("prototype_0",)]
    assert other.opcode == instructions.UNREADABLE
    assert body.parameters == [("k_param_0", 8)] and body.variables == {"__local_depot0"}
    assert (load.guard, call.guard) == ("!%p1", "")


@pytest.mark.parametrize(
    ("statement", "registers"),
    [
        ("ld.u64 %rd2, [%rd3+8];", ["%rd3"]),
        ("atom.global.add.u64 %rd2, [%rd3], %rd4;", ["%rd3"]),
        ("st.shared.u64 [%rd3], %rd2;", []),
        ("cp.async.ca.shared.global [%rd2], [%rd3], 8;", ["%rd3"]),
        ("cp.async.bulk.global.shared::cta.bulk_group [%rd2], [%rd3], 16;", ["%rd2"]),
        ("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%rd2], [%rd3], 16, [%rd4];", ["%rd3"]),
    ],
)
def test_only_global_and_generic_operands_are_addresses_to_check(statement, registers):
    access = instructions.read(kernel(statement).removeprefix(HEAD)).instructions[3]
    assert [address.names[0] for address in access.global_addresses] == registers


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("ld.u64 %rd2, [%rd1]; st.u64 [%rd0], %rd2;", "no"),
        ("min.u64 %rd2, %rd1, %rd0; st.u8 [%rd2], 0;", "written"),
        ("st.local.u64 [%SPL+8], %rd1; ld.local.u64 %rd2, [%SPL+8]; red.add.u32 [%rd2], 1;", "written"),
        ("st.local.u64 [%SPL+8], %rd1; st.local.u64 [%SPL], %rd0; ld.local.u64 %rd2, [%SPL]; st.u8 [%rd2], 0;", "no"),
        (
            "st.local.u64 [%SPL+8], %rd1; add.s64 %rd3, %SPL, %rd5; ld.local.u64 %rd2, [%rd3]; st.u8 [%rd2], 0;",
            "perhaps",
        ),
        ("st.u64 [%rd0], %rd1; ld.u64 %rd2, [%rd0+8]; st.u8 [%rd2], 0;", "perhaps"),
        ("mov.b64 {%r1, %r2}, %rd1; st.local.u32 [%SPL], %r1; ld.local.u64 %rd2, [%SPL]; st.u8 [%rd2], 0;", "perhaps"),
        ("frobnicate.b64 %rd2, %rd0, %rd1; st.u8 [%rd2], 0;", "perhaps"),
        ("cp.async.bulk.global.shared::cta [%rd1], [%r1], 16;", "perhaps"),
        ("{ .param .b64 param0; st.param.b64 [param0], %rd1; call.uni unseen, (param0); }", "perhaps"),
        ("add.s64 %rd2, %rd1, 64; sub.s64 %rd3, %rd2, %rd1; add.s64 %rd4, %rd0, %rd3; st.u8 [%rd4], 0;", "no"),
        ("mov.u64 %rd2, 0; mov.u64 %rd3, %rd2; mov.u64 %rd2, %rd1; st.u8 [%rd3], 0;", "no"),
        ("mov.u64 %rd2, 0; $L: mov.u64 %rd3, %rd2; mov.u64 %rd2, %rd1; @%p bra $L; st.u8 [%rd3], 0;", "written"),
        ("mov.u64 %rd2, %rd1; @%p mov.u64 %rd2, 0; mov.u64 %rd3, %rd2; st.u8 [%rd3], 0;", "written"),
        ("and.b64 %rd2, %rd1, 15; sub.s64 %rd3, %rd1, %rd2; st.u8 [%rd3], 0;", "written"),
    ],
)
def test_the_unknown_counts_against_a_kernel(body, expected):
    assert verdict(kernel(body)) == expected


def test_the_work_grows_as_the_kernel_does(monkeypatch):
    def steps(count):
        call = "{{ .param .b64 param0; st.param.b64 [param0], %rd1; call.uni f{}, (param0); }}"
        function = """.func f{0}(.param .b64 f{0}_param_0) {{ .local .b8 frame[16]; ld.param.u64 %rd2, [f{0}_param_0];
            st.local.u64 [frame], %rd2; ld.local.u64 %rd1, [frame]; add.s64 %rd1, %rd1, 8; {1} }}\n"""
        bodies = ["st.u8 [%rd1], 0;", *(call.format(i) for i in range(count))]
        text = kernel(call.format(count), "".join(function.format(i, body) for i, body in enumerate(bodies)))
        calls, stock = [], solver.Solver.include
        with monkeypatch.context() as patch:
            patch.setattr(solver.Solver, "include", lambda *given: calls.append(stock(*given)))
            assert verdict(text) == "written"
        return len(calls)

    assert steps(2000) < 11 * steps(200)


def test_a_write_is_not_lost_among_many_partial_pointers():
    count = 2 * solver.MOST_PARTIAL_POINTERS
    others = "".join(f".global .b8 other{n}[8];\n" for n in range(count))
    mixed = "".join(f"mov.u64 %rd5, other{n}; xor.b64 %rd4, %rd5, 1;" for n in range(count))
    assert verdict(kernel(f"{mixed} xor.b64 %rd4, %rd1, 1; st.u8 [%rd4], 0;", others)) == "perhaps"


@pytest.mark.parametrize(
    ("reader", "is_dead"),
    [
        ("ld.global.u64 %rd2, [%rd0]; // ld.local", True),
        ("ld.u64 %rd2, [%rd0];", False),
        ("ld.volatile.local.u64 %rd2, [%SPL];", False),
        ("{ novel.global [%rd0]; }", False),
        ("call.uni unseen, ();", False),
    ],
)
def test_a_frame_is_dropped_only_if_nothing_can_read_it(reader, is_dead):
    text = kernel(f"st.local.u64 [%SPL], %rd1; {reader}")
    assert without_dead_frames(text) == (text.replace("st.local.u64 [%SPL], %rd1;", "") if is_dead else text)


def test_the_virtual_functions_of_an_argument_count():
    ns = cpp("""struct Part { virtual double get() const = 0; virtual double bump() const = 0; virtual ~Part() {} };
        struct Mine : Part { mutable std::vector<double> t{1}; double get() const { return t[0]; } double bump() const { return t[0] += get(); } };
        struct Owner { std::unique_ptr<Part> part{new Mine}; double ask(bool b) const { return b ? part->bump() : part->get(); } };""")

    def read(out, owner):
        out[0] = owner.ask(False)

    def write(out, owner):
        out[0] = owner.ask(True)

    assert not program_of(read, ns.Owner()).effects.field_keys(Effect.WRITTEN, Effect.PERHAPS_WRITTEN)
    Target("link").refuses(write, "Mine::t", args=(ns.Owner(),))


HIDDEN = """double g[4] = {1, 2, 3, 4};
struct H { std::vector<double> v{1, 2}; double poke(double* out, int i) { double* all[] = {out, out + 1, g, v.data()}; return *all[i] = 9; } };"""


def poke(out, h, i):
    h.poke(out, i)


def test_a_write_that_cannot_be_shown_is_not_refused():
    program = program_of(poke, cpp(HIDDEN).H(), 0)
    assert program.effects.roots(Effect.PERHAPS_WRITTEN) and program.effects.field_keys(Effect.PERHAPS_WRITTEN)


@pytest.mark.gpu
def test_such_a_write_is_looked_for_after_the_launch():
    ns, out, launch = cpp(HIDDEN), np.zeros(2), cuda.jit(poke)[1, 1]
    for index, name in [(2, "::g,"), (3, "H::v")]:
        with pytest.raises(RuntimeError, match=name):
            launch(out, ns.H(), index)
    launch(out, ns.H(), 1)
    assert out.tolist() == [0, 9] and ns.g[0] == 1
