"""Our pauses of the cycle collector leave it as the program had it."""

from support import run_python


def test_the_import_keeps_what_a_program_has_frozen_or_disabled(tmp_path):
    script = """
import gc
gc.freeze(); gc.disable()
frozen = gc.get_freeze_count()
import cppyy_cuda
assert gc.get_freeze_count() > frozen // 2 and not gc.isenabled()
print("kept")
"""
    assert "kept" in run_python(script, tmp_path).stdout


def test_a_cycle_that_is_dropped_during_an_import_is_still_collected(tmp_path):
    script = """
import gc, weakref
class Node: pass
node = Node(); node.own = node; alive = weakref.ref(node); del node
import cppyy_cuda
assert gc.isenabled()
gc.collect()
print("freed" if alive() is None else "leaked")
"""
    assert "freed" in run_python(script, tmp_path).stdout
