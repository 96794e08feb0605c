"""The rules that the text and the class of every refusal keep."""

import re
import sys
import traceback

import cppyy_cuda

MOST_LINES = 15
GENERATED_NAME = re.compile(r"cppyy_cuda_\w+|\$\d+\$|__cppyy\w*|\b_ZN?\d\w+|input_line_\d+|\bcpp(?:Object|Instance)\b")
PREAMBLES = ("Failed in ", "No implementation of function", "During: ", "Internal error")


def _is_from_a_call_of_internals(error):
    """Says whether the test itself called a function that users cannot, and so may get one of our private classes."""
    frames = (frame for frame, _ in traceback.walk_tb(error.__traceback__))
    for frame in frames:
        package, _, rest = frame.f_globals.get("__name__", "").partition(".")
        if package == "numba":
            return False
        if package == "cppyy_cuda":
            is_entry_point = rest.partition(".")[0] in ("", "api", "errors", "jit", "notebook")
            return not is_entry_point and frame.f_code.co_name not in cppyy_cuda.__all__
    return False


def check_class(error):
    """An error is exactly a `CompileError`, or of a class that Python or a library such as Numba defines."""
    kind = type(error)
    is_disguised = (
        kind.__module__.startswith("numba") and vars(sys.modules[kind.__module__]).get(kind.__name__) is not kind
    )
    is_private = is_disguised or kind.__module__.startswith("cppyy_cuda") and kind is not cppyy_cuda.CompileError
    assert not is_private or _is_from_a_call_of_internals(error), f"the user sees the private class {kind}: {error}"


def check(error):
    """Takes an exception, or the text of one."""
    if isinstance(error, BaseException):
        check_class(error)
    text = re.sub(r"\x1b\[\d+m", "", str(error))
    listed = re.search(
        r"^In all, (\d+) things", text, re.MULTILINE
    )  # Each has a line, and may have a heading and advice.
    assert len(text.splitlines()) <= MOST_LINES + (3 * int(listed[1]) if listed else 0), (
        f"the message is too long:\n{text}"
    )
    assert not text.lstrip().startswith(PREAMBLES), f"the cause does not come first:\n{text}"
    assert not GENERATED_NAME.search(text), f"the message has a generated name:\n{text}"
