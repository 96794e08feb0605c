"""Connects the emulator to CUDA's Python packages when they are imported, so a process that uses none pays nothing."""

import functools
import importlib.util
import os
import sys

import emulator


@functools.cache
def library():
    import ctypes

    return ctypes.CDLL(os.environ[emulator.LIBRARY])


def _on_driver(module):
    from emulator import links

    library().emulator_connect(links.find_ptx, module.CUDA_VERSION)


def _on_core(module):
    from emulator import links

    links.record_core_links(module)


def _on_nvjitlink(module):
    from emulator import links

    links.record_nvjitlink_links(module)


_AFTER_IMPORT = {"cuda.bindings.driver": _on_driver, "cuda.core": _on_core, "cuda.bindings.nvjitlink": _on_nvjitlink}


class _Finder:
    """Lets the usual finders find each of those modules, and runs its hook after its code."""

    def __init__(self):
        self.waiting = dict(_AFTER_IMPORT)

    def find_spec(self, name, path=None, target=None):
        hook = self.waiting.pop(name, None)
        if hook is None:
            return None
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self.waiting[name] = hook
        if spec:
            execute = spec.loader.exec_module
            spec.loader.exec_module = lambda module: (execute(module), hook(sys.modules[name]))
        return spec


@functools.cache
def install():
    if imported := sys.modules.keys() & _AFTER_IMPORT.keys():
        raise RuntimeError(f"the emulator must start before {min(imported)} is imported")
    sys.meta_path.insert(0, _Finder())
