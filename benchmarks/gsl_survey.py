"""Tries each of GSL's special functions and distributions that takes and returns only numbers.

    python gsl_survey.py SOURCES INCLUDE_DIR LIBRARY...

SOURCES is GSL's source tree after ./configure, and the libraries are its builds for the host, CBLAS first.
Each function must link, and on a GPU agree with the host to 1e-9 for eight lists of arguments that the host accepts.
"""

import argparse
import ctypes
import re
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import cppyy_cuda  # isort: skip
import cppyy
import numba
import numpy as np
from numba import cuda

GROUP, TRIALS, MOST_ARGUMENTS = 24, 8, 9
NUMBER = r"(?:const\s+)?(?:double|int|unsigned int|unsigned long|size_t|gsl_mode_t)\s+\w+"
PROTOTYPE = re.compile(rf"^double\s+(gsl_\w+)\s*\(\s*({NUMBER}(?:\s*,\s*{NUMBER})*)\s*\);", re.MULTILINE)
ERRORS = """
int survey_errors;
void count_errors() { gsl_set_error_handler([](const char*, const char*, int, int) { ++survey_errors; }); }
"""


def headers_in(folder):
    return [*sorted(folder.glob("gsl/gsl_sf_*.h")), folder / "gsl/gsl_cdf.h", folder / "gsl/gsl_randist.h"]


def set_up(options):
    cppyy.add_include_path(str(options.include_dir))
    cppyy.cppdef("".join(f'#include "{header}"\n' for header in headers_in(options.include_dir)) + ERRORS)
    for library in options.libraries:
        ctypes.CDLL(library, ctypes.RTLD_GLOBAL)
        cppyy.load_library(library)
    cppyy_cuda.add_sources(options.sources, include_dirs=[options.sources])
    cppyy_cuda.configure(on_throw="raise")


def accepted_calls(dispatch, number, parameters):
    """Gives rows of the function's number, its arguments and the host's result."""
    random, rows = np.random.default_rng(number), []
    cppyy.gbl.count_errors()
    for attempt in range(2000):
        scale = (1, 1, 5, 20, -1)[attempt % 5]
        row = np.zeros(MOST_ARGUMENTS + 2)
        for at, parameter in enumerate(parameters, 1):
            whole = 0 if "gsl_mode_t" in parameter else random.integers(1, 7)
            row[at] = random.uniform(0.05, 0.95) * scale if "double" in parameter else whole
        row[0], cppyy.gbl.survey_errors = number, 0
        row[-1] = dispatch(row)
        if not cppyy.gbl.survey_errors and np.isfinite(row[-1]):
            rows.append(row)
        if len(rows) == TRIALS:
            break
    cppyy.gbl.gsl_set_error_handler(cppyy.nullptr)
    return rows


def failures(group):
    """If a group is refused, its halves are tried."""
    name = f"survey_{group[0][0]}_{len(group)}"
    calls = [f"{function}({', '.join(f'a[{at + 1}]' for at in range(len(given)))})" for function, given in group]
    cases = " ".join(f"case {number}: return {call};" for number, call in enumerate(calls))
    cppyy.cppdef(f"double {name}(const double* a) {{ switch (int(a[0])) {{ {cases} }} return 0; }}")
    dispatch = getattr(cppyy.gbl, name)

    @cuda.jit
    def kernel(rows, results):
        results[cuda.grid(1)] = dispatch(rows[cuda.grid(1)])

    found = {}
    try:
        if not cuda.is_available():
            cppyy_cuda.compile(kernel, (numba.float64[:, ::1], numba.float64[::1]))
            return found
        for number, (function, parameters) in enumerate(group):
            if not len(rows := np.array(accepted_calls(dispatch, number, parameters))):
                found[function] = "the host accepted none of the arguments that were tried"
                continue
            kernel[1, len(rows)](rows, results := np.zeros(len(rows)))
            if not np.allclose(results, rows[:, -1], rtol=1e-9, atol=1e-300):
                worst = np.argmax(np.abs(results - rows[:, -1]) / (np.abs(rows[:, -1]) + 1e-300))
                found[function] = f"{results[worst]!r} on the device, and {rows[worst, -1]!r} on the host"
    except (cppyy_cuda.CompileError, TypeError, RuntimeError) as error:
        half = len(group) // 2
        return failures(group[:half]) | failures(group[half:]) if half else {group[0][0]: str(error).splitlines()[0]}
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sources", type=Path)
    parser.add_argument("include_dir", type=Path)
    parser.add_argument("libraries", nargs="+")
    parser.add_argument("--processes", type=int)
    options = parser.parse_args()
    text = re.sub(r"(?s)/\*.*?\*/", "", "".join(header.read_text() for header in headers_in(options.include_dir)))
    functions = list({name: parameters.split(",") for name, parameters in PROTOTYPE.findall(text)}.items())
    groups = [functions[start : start + GROUP] for start in range(0, len(functions), GROUP)]
    # A process ends with its group, as until then the driver sets aside gigabytes for the stack of GSL's recursions.
    with ProcessPoolExecutor(options.processes, initializer=set_up, initargs=(options,), max_tasks_per_child=1) as pool:
        failed = {name: why for found in pool.map(failures, groups) for name, why in found.items()}
    outcome = "link and agree" if cuda.is_available() else "link; with no GPU, none was run"
    print(f"{len(functions) - len(failed)} of {len(functions)} functions {outcome}.")
    print(*(f"  {name}: {why}" for name, why in failed.items()), sep="\n")


if __name__ == "__main__":
    main()
