"""Runs a call of each published library in bulk, on the GPU and on the host's cores, and compares the results.

    python run.py [--sources FOLDER] [--count N] [NAME...]

The compiled libraries need `--sources`, the folder that has their source packages. With no GPU, each kernel is only
linked. Each library has a process and an empty cache of its own.
"""

import argparse
import glob
import os
import subprocess
import sys
import tempfile
import time

import compiled
import header_only

IN_FLOATS = ("cglm", "Box2D")


def seconds(action):
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def load(name, folder):
    """Gives the name of the library's call, and the function that makes it."""
    import cppyy_cuda  # isort: skip
    import cppyy

    if name in header_only.LIBRARIES:
        call, code = header_only.LIBRARIES[name]
    else:
        library = compiled.LIBRARIES[name]
        call, code = library.call, library.code
        include_dirs = [os.path.join(folder, each) for each in library.include_dirs]
        sources = sorted(glob.glob(library.sources, root_dir=folder, recursive=True))
        sources = [os.path.join(folder, each) for each in sources]
        cppyy_cuda.load_sources(sources, defines=library.defines, include_dirs=include_dirs, exclude=library.exclude)
        for each in include_dirs:
            cppyy.add_include_path(each)
        cppyy_cuda.configure(**library.settings or {})
    cppyy.cppdef(code)
    return call, cppyy.gbl.call


def row_of(name, folder, count):
    import cppyy_cuda  # isort: skip
    import numba
    import numpy as np
    from numba import cuda

    call, function = load(name, folder)
    if not cuda.is_available():

        def kernel(x):
            x[0] = function(x[0])

        linking = seconds(lambda: cppyy_cuda.compile(kernel, (numba.float64[::1],), cc=(9, 0)))
        return f"| {name} | {call} | {linking:.1f} s | | |"
    x = np.random.default_rng(0).random(count)
    expected, on_device, found = np.empty(count), cuda.to_device(x), cuda.device_array(count)

    def on_the_gpu():
        cppyy_cuda.ufunc(function)(on_device, out=found)
        cuda.synchronize()

    compiling, gpu, cells = seconds(on_the_gpu), min(seconds(on_the_gpu) for _ in range(10)), []
    for target in ("cpu", "parallel"):
        on_host = cppyy_cuda.ufunc(function, target=target)
        cells.append(f"{min(seconds(lambda f=on_host: f(x, out=expected)) for _ in range(3)) / gpu:,.1f}")
    np.testing.assert_allclose(found.copy_to_host(), expected, rtol=1e-5 if name in IN_FLOATS else 1e-9, atol=1e-12)
    return f"| {name} | {call} | {compiling:.1f} s | {' | '.join(cells)} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME")
    parser.add_argument("--sources", default="", metavar="FOLDER")
    parser.add_argument("--count", type=int, default=1 << 21, help="the number of calls")
    parser.add_argument("--here", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.here:
        print(row_of(options.names[0], options.sources, options.count))
        return
    print("| Library | Call | Compiles in | Times one core | Times all cores |\n|---|---|---|---|---|", flush=True)
    for name in options.names or [*header_only.LIBRARIES, *(compiled.LIBRARIES if options.sources else ())]:
        with tempfile.TemporaryDirectory() as cache:
            arguments = ["--here", f"--sources={options.sources}", f"--count={options.count}", name]
            environment = os.environ | {"CPPYY_CUDA_CACHE_DIR": cache}
            subprocess.run([sys.executable, __file__, *arguments], env=environment, check=False)


if __name__ == "__main__":
    main()
