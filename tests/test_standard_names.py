"""The table of standard names and the patches, which are both made for whichever libstdc++ the host has."""

import dataclasses
import functools
import os

import pytest
from isolation import isolated, program

import cppyy_cuda
from cppyy_cuda import disk_cache
from cppyy_cuda.frontend.preprocess import (
    facts,
    implicit_includes,
    patches,
    preprocessor,
    standard_headers,
    standard_library,
)
from cppyy_cuda.nvrtc import headers
from cppyy_cuda.reflect import cling

HEADERS = {
    "sqrtf": "math.h",
    "isnormal": "math.h",
    "size_t": "cstddef",
    "uint_fast8_t": "cstdint",
    "memcpy": "cstring",
    "swap": "utility",
    "remove": "algorithm",
    "next": "iterator",
    "function": "functional",
    "string": "string",
    "ostringstream": "sstream",
    "cerr": "iostream",
    "mt19937": "random",
    "chrono": "chrono",
    "riemann_zeta": "cppyy_cuda/special_functions.h",
    "is_trivially_copyable_v": "type_traits",
}


def test_each_name_leads_to_its_own_header():
    assert {name: implicit_includes.headers_of({name}) for name in HEADERS} == {n: {h} for n, h in HEADERS.items()}
    assert implicit_includes.global_headers({"cosl", "cppyy_cuda_errno", "size_t", "index"}) == {"math.h", "cerrno"}
    assert implicit_includes.rival_headers({"distance", "visit", "norm", "map"}, set()) == {"iterator", "variant"}


def test_a_header_leads_to_the_files_of_its_overloads():
    """The table takes the word of a comment in each file for this, and a missing overload would give no error."""
    origins = {origin for each in implicit_includes.full_table().overloads.values() for origin in each}
    for header in {origin.header for origin in origins}:
        read = standard_library.library(standard_library.HeaderRequest((header,)), headers.system()).paths
        assert {origin.path for origin in origins if origin.header == header} <= read


PROGRAMS = {
    "a standard function is a better match than the user's": program(
        """namespace own { double visit(...) { return 1; } struct Five { double operator()() const { return 5; } }; }
        double t(int) { using own::visit; own::Five five; return visit(std::ref(five)); }"""
    ),
    "a source file has only the standard functions that its own compiler had": program(
        "double t(int);",
        files={
            "t.cpp": """#include <iostream>
                using namespace std;
                static double norm(float) { return 1; } static double max(float, float) { return 10; }
                double t(int x) { return norm(2.0 * x) + max(1.0, 100.0 * x); }"""
        },
    ),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_call_goes_where_it_does_on_the_host(name):
    assert isolated(PROGRAMS[name].refusal, "gpu") == ""


def test_each_patch_matches_and_is_an_error_where_it_does_not(monkeypatch):
    request = standard_library.HeaderRequest(standard_headers.ALL)
    text, paths = preprocessor.with_line_directives(standard_library.preprocessed(request, headers.system()))
    folders, versions = headers.libstdcxx_dirs(), patches.Versions(headers.gcc_version(), cling.standard(), (12, 9))
    patched = patches.apply(text, paths, folders, versions)
    for patch in [patch for patch in patches.PATCHES if patch.applies_to(versions)]:
        assert os.path.join(folders[0], patch.header) in paths
        assert patch.new in patched
        assert patch.old not in patched.replace(patch.new, "")
        monkeypatch.setattr(patches, "PATCHES", [dataclasses.replace(patch, old=f"{patch.old} changed")])
        with pytest.raises(cppyy_cuda.CompileError, match=f"GCC {versions.gcc}: .* changed` in .*{patch.header},"):
            patches.apply(f'{text}#line 1 "other.h"\n{patch.old} changed\n', paths, folders, versions)


def test_the_survey_has_the_macros_that_the_preprocessor_lists():
    start, options, standard, _ = (fact := standard_library.survey()).find.args
    listing = preprocessor.text_of(
        start + preprocessor.includes(standard_headers.IN_CLING), [*options, "-dM"], standard
    )
    assert fact.find().macros == preprocessor.definitions(listing)


def test_facts_that_are_begun_together_do_not_share_a_failure(tmp_path, monkeypatch):
    monkeypatch.setenv("CPPYY_CUDA_CACHE_DIR", str(tmp_path))
    sound, failing = (facts.Fact(disk_cache.key(text), functools.partial(int, text)) for text in ("12", "no number"))
    collect = facts.begin([sound, failing])
    assert sound.is_at_hand
    with pytest.raises(cppyy_cuda.CompileError):
        collect()
    assert sound.value() == 12
    assert disk_cache.load(sound.key) == 12
    with pytest.raises(cppyy_cuda.CompileError, match="no number"):
        failing.value()
