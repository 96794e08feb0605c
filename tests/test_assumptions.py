"""What jit/backends/ and reflect/cling.py assume of private names. Look here first when a dependency is upgraded."""

import inspect

import cppyy
import numba
import pytest
from numba import cuda
from numba.cuda import codegen, compiler, dispatcher, printimpl
from support import cpp, run_python

from cppyy_cuda.jit.backends import numba_ir
from cppyy_cuda.jit.backends.backend import CPU, CUDA
from cppyy_cuda.jit.backends.numba_cuda import device_builtins
from cppyy_cuda.reflect import class_info, cling, inventory, proxies
from cppyy_cuda.reflect.session import session


@pytest.mark.parametrize(
    ("function", "parameters"),
    [
        (dispatcher._Kernel._prepare_args, "self ty val stream retr kernelargs"),
        (dispatcher._Kernel.launch, "self args griddim blockdim stream sharedmem"),
        (dispatcher._Kernel.bind, "self"),
        (compiler._default_cc, "cc"),
        (dispatcher.CUDADispatcher._rebuild, "py_func targetoptions"),
        (codegen.CUDACodeLibrary._ensure_cc, "self cc"),
    ],
)
def test_numba_cudas_methods_have_these_parameters(function, parameters):
    assert list(inspect.signature(function).parameters) == parameters.split()


@pytest.mark.parametrize("backend", [CPU, CUDA], ids=["cpu", "cuda"])
def test_closures_are_compiled_before_typing_which_comes_before_legalization(backend):
    source = inspect.getsource(backend.module("compiler", "core.compiler"))
    assert "add_pass(MakeFunctionToJitFunction" in "".join(source.split())
    assert source.index("add_pass(NopythonTypeInference") < source.rindex("IRLegalization")


@pytest.mark.parametrize("backend", [CPU, CUDA], ids=["cpu", "cuda"])
def test_inference_asks_the_typing_context_about_calls_attributes_and_unpacking(backend):
    source = inspect.getsource(backend.core("typeinfer"))
    for question in ("resolve_function_type(", "resolve_getattr(", "resolve_setattr(", "class ExhaustIterConstraint"):
        assert question in source


@pytest.mark.parametrize("backend", [CPU, CUDA], ids=["cpu", "cuda"])
def test_a_pipeline_adds_to_an_error_only_through_its_arguments(backend):
    manager, error = backend.core("compiler_machinery").PassManager, backend.typing_error("cause")
    assert list(inspect.signature(manager.run).parameters) == ["self", "state"]
    manager("nopython")._patch_error("Failed", error.add_context("typing")).args = ("cause",)
    assert str(error) == "cause"


def test_the_device_has_its_own_array_makers_and_prints_item_by_item():
    makers = CUDA.module("np.numpy_support", "np.numpy_support")
    assert makers.carray is not numba.carray and makers.farray is not numba.farray
    assert "print_item(argtype, context, builder, argval)" in inspect.getsource(printimpl.print_varargs)


def test_every_link_goes_through_one_method():
    for method in (codegen.CUDACodeLibrary.get_cubin, codegen.CUDACodeLibrary.get_lto_ptx):
        assert "self._link_all(" in inspect.getsource(method)


def test_a_kernel_is_bound_when_compiled_but_not_when_loaded_from_a_cache():
    source = inspect.getsource(dispatcher.CUDADispatcher.compile)
    assert source.count(".bind()") == 1
    assert (
        source.index("load_overload")
        < source.index("_Kernel(")
        < source.index(".bind()")
        < source.index("save_overload")
    )


def test_a_kernel_starts_from_its_python_function_and_says_if_it_is_cooperative():
    assert list(inspect.signature(dispatcher._Kernel.__init__).parameters)[:2] == ["self", "py_func"]
    assert "self.cooperative" in inspect.getsource(dispatcher._Kernel.launch)
    assert device_builtins.is_grid_group(cuda.types.grid_group)


def test_numba_cudas_compile_functions_go_through_one_function():
    for function in (compiler.compile, compiler.compile_all):
        assert "_compile_pyfunc_with_fixup(" in inspect.getsource(function)
    assert {"cc", "device", "abi", "abi_info", "lto"} <= inspect.signature(
        compiler._compile_pyfunc_with_fixup
    ).parameters.keys()


def test_the_two_compilers_share_types_and_nothing_else():
    assert isinstance(cuda.types.float64, numba.types.Float)
    assert CUDA.ir.Assign is not CPU.ir.Assign


def test_a_range_iterator_has_its_index_and_count_behind_pointers():
    model = numba.core.datamodel.default_manager[numba.types.range_iter64_type]
    assert model._fields == ("iter", "stop", "step", "count")


def test_temporaries_are_told_by_their_names():
    assert numba_ir.is_temporary("$12binary_subscr.3")
    assert not numba_ir.is_temporary("total.2")


def test_a_try_statement_starts_with_a_call():
    def guarded(x):
        try:
            return 1 // x
        except Exception:
            return 0

    blocks = numba.core.compiler.run_frontend(guarded).blocks.values()
    values = [statement.value for block in blocks for statement in block.find_insts(numba.core.ir.Assign)]
    assert any(numba_ir.starts_try(value.value) for value in values if isinstance(value, numba.core.ir.Global))


def test_every_way_to_give_cppyy_code_is_seen():
    before = len(session.chunks)
    cppyy.cppdef("int assumption_1;")
    cppyy.include("cmath")
    cppyy.c_include("math.h")
    cppyy.cppexec("assumption_1 = 2;")
    assert [chunk.kind for chunk in session.chunks[before:]] == ["cppdef"] * 3 + ["cppexec"]


@pytest.mark.parametrize(("before", "late"), [("", False), ("cppyy.cppdef('int x;')", True)])
def test_earlier_input_is_told_by_clings_count(before, late, tmp_path):
    script = f"import cppyy\n{before}\nfrom cppyy_cuda.reflect.journal import journal\nprint(journal.started_late())"
    assert run_python(script, tmp_path).stdout == f"{late}\n"


def test_a_template_tells_its_arguments_and_a_class_its_private_members():
    ns = cpp("template <class T> T same(T x) { return x; } class Hidden { char a; double b; };")
    assert proxies.template_arguments(ns.same["int"]) == "<int>"
    assert [(m.name, m.offset, m.public) for m in class_info.members(ns.Hidden.__cpp_name__)[0]] == [
        ("a", 0, False),
        ("b", 8, False),
    ]


def test_a_bound_method_tells_its_object():
    made = cpp("struct Bound { int plain() { return 1; } template <class T> T generic(T x) { return x; } };").Bound()
    assert proxies.object_of(made.plain) is made and proxies.object_of(made.generic) is made


def test_clang_tells_what_it_has_read_and_where_a_name_is_from(tmp_path):
    header = tmp_path / "told.h"
    header.write_text("#define TOLD 1\nnamespace told { int f(int); int f(double); }\n")
    cppyy.include(str(header))
    assert inventory.Text(str(header), header.stat().st_size, "#define TOLD 1") in inventory.texts()
    assert inventory.declarations("told", ["f", "absent_name"]) == {
        "f": [("Function", str(header))] * 2,
        "absent_name": [],
    }
    assert inventory.files_of_macros(["TOLD", "UNTOLD"]) == {"TOLD": str(header)}


def test_cling_tells_whether_it_has_read_the_file_that_a_path_leads_to(tmp_path):
    for name in ("read.h", "unread.h"):
        (tmp_path / name).write_text("// Both have this text.\n")
    (tmp_path / "link.h").symlink_to("read.h")
    cppyy.include(str(tmp_path / "read.h"))
    assert [cling.has_read(str(tmp_path / name)) for name in ("read.h", "link.h", "unread.h")] == [True, True, False]
