"""Patches the preprocessed text of the host's libstdc++, so that NVRTC compiles it and it suits the device.

Each patch is a literal replacement. It is made throughout the text, and it must match in the header that it is for
whenever that header was read: a patch that silently did nothing could give wrong code. All have been checked against
GCC 12, 13, 14 and 15 in C++17 and C++20, and are expected of later releases too.
"""

import os
from collections.abc import Sequence, Set
from dataclasses import dataclass

from cppyy_cuda.cxx.locations import quote
from cppyy_cuda.errors import CompileError


@dataclass(frozen=True)
class Versions:
    """The tools that the text is from and for."""

    gcc: int
    standard: str  # This is "c++17" or "c++20".
    nvrtc: tuple[int, ...]


@dataclass(frozen=True)
class Patch:
    """A replacement of `old`, which `header` has, by `new`. Unless its other fields limit it, it always applies."""

    header: str
    old: str
    new: str
    since_gcc: int = 0
    needs_cpp20: bool = False  # In C++17 the header is empty.
    only_for_nvrtc_12: bool = False

    def applies_to(self, versions: Versions) -> bool:
        """Says whether these tools need the patch."""
        return (
            versions.gcc >= self.since_gcc
            and not (self.needs_cpp20 and versions.standard == "c++17")
            and not (self.only_for_nvrtc_12 and versions.nvrtc >= (13,))
        )


_COUNTS = "bits/shared_ptr_base.h"
_NEW_NODE = "typename __hashtable::_Scoped_node __node"
PATCHES = (
    # NVRTC lacks these extensions of GCC's.
    Patch("complex", "__complex__ long double", "cppyy_cuda::Complex<long double>"),
    Patch("complex", "__complex__ double", "cppyy_cuda::Complex<double>"),
    Patch("complex", "__complex__ float", "cppyy_cuda::Complex<float>"),
    Patch("bits/utility.h", "__make_integer_seq", "cppyy_cuda::MakeSequence"),
    # This function is in the compiled library, for objects from older compilers.
    Patch(_COUNTS, "_Sp_make_shared_tag::_S_eq(__ti)", "false"),
    # A shared_ptr from the host has pinned counts: see counts.h.
    Patch(_COUNTS, "__gnu_cxx::__atomic_add_dispatch(&_M_", "cppyy_cuda::add_count(&_M_"),
    Patch(_COUNTS, "__gnu_cxx::__exchange_and_add_dispatch(&_M_", "cppyy_cuda::add_count(&_M_"),
    Patch(
        _COUNTS,
        "while (!__atomic_compare_exchange_n(&_M_use_count, &__count, __count + 1,",
        "while (false); return (cppyy_cuda::add_owner(&_M_use_count,",
    ),
    Patch(
        _COUNTS,
        "return __atomic_load_n(&_M_use_count,",
        "return ~cppyy_cuda::PINNED_COUNT & __atomic_load_n(&_M_use_count,",
    ),
    Patch(_COUNTS, "return _M_refcount._M_unique();", "return cppyy_cuda::asked(_M_refcount)._M_unique();"),
    Patch(_COUNTS, "_M_refcount._M_get_use_count();", "cppyy_cuda::asked(_M_refcount)._M_get_use_count();"),
    # This store shows the analysis a shared_ptr that is destroyed in place, as by `pop_back`.
    Patch(
        _COUNTS,
        "~__shared_count() noexcept",
        "~__shared_count() noexcept { _M_give_up(); _M_pi = nullptr; } void _M_give_up() noexcept",
    ),
    # `map[key]` of a key that exists is a read: see growth.h.
    Patch(
        "bits/stl_map.h",
        "_M_t._M_emplace_hint_unique(__i, std::piecewise_construct,",
        "cppyy_cuda::insert_in_tree(_M_t, std::piecewise_construct,",
    ),
    # `operator[]` has its table by pointer. `try_emplace` has the same text, and a reference.
    Patch(
        "bits/hashtable_policy.h",
        _NEW_NODE,
        "if constexpr (std::is_pointer_v<decltype(__h)>) return cppyy_cuda::insert_in_table(__h, "
        "std::piecewise_construct, std::forward_as_tuple(static_cast<decltype(__k)>(__k)), std::tuple<>())->second; "
        + _NEW_NODE,
    ),
    # NVRTC wants a class complete sooner than GCC does.
    Patch(
        "ranges",
        "_OuterIter _M_i = _OuterIter();",
        "conditional_t<_Const, _OuterIter, _OuterIter> _M_i{};",
        needs_cpp20=True,
    ),
    # NVRTC 12 crashes on an empty lambda in this member of the views.
    Patch(
        "ranges",
        "[[no_unique_address]] _Tp _M_value = _Tp();",
        "_Tp _M_value = _Tp();",
        since_gcc=14,
        needs_cpp20=True,
        only_for_nvrtc_12=True,
    ),
)


def _matches_in(path: str, old: str, text: str) -> bool:
    at = text.find(old)
    while at >= 0:
        directive = text.rfind("#line ", 0, at)
        if text.endswith(quote(path), directive, text.index("\n", directive)):
            return True
        at = text.find(old, at + 1)
    return False


def apply(text: str, files_read: Set[str], libstdcxx_dirs: Sequence[str], versions: Versions) -> str:
    """Gives `text`, which has `#line` directives and came from the paths `files_read`, with the patches made.

    Raises `CompileError` if a patch does not match in a header that was read.
    """
    for patch in (patch for patch in PATCHES if patch.applies_to(versions)):
        for path in (os.path.join(folder, patch.header) for folder in libstdcxx_dirs):
            if path in files_read and not _matches_in(path, patch.old, text):
                raise CompileError(
                    f"cppyy_cuda cannot use the libstdc++ of GCC {versions.gcc}: it must replace `{patch.old}` in "
                    f"{path}, which does not have that. Use GCC 12 to 15, or a later release of cppyy_cuda."
                )
        text = text.replace(patch.old, patch.new)
    return text
