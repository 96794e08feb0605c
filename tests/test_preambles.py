"""A parse that starts from a precompiled preamble sees what a fresh one does."""

from cppyy_cuda.frontend.outline import preambles

OPTIONS = ("-xc++", "-nostdinc", "-std=c++17")


def parsed(library, chunk):
    unit = preambles.parse([("/made_up/library.h", library.encode())], [("/made_up/chunk.h", chunk.encode())], OPTIONS)
    sizes = {each.spelling: each.type.get_size() for each in unit.cursor.get_children() if each.spelling}
    return unit, sizes, [each.spelling for each in unit.diagnostics]


def test_each_chunk_is_read_anew_after_a_library_that_is_kept():
    units = []
    for count in range(1, 6):
        unit, sizes, errors = parsed("using Word = short;", f"Word row{count}[{count}];")
        assert (sizes, errors) == ({"Word": 2, f"row{count}": 2 * count}, [])
        units.append(unit)
    assert units[2] is units[3] is units[4] is not units[1]


def test_another_library_of_the_same_length_replaces_the_kept_one():
    for element, size in [("char", 1)] * 3 + [("long", 8)] * 3 + [("char", 1)]:
        assert parsed(f"using Word = {element};", "Word word;")[1]["word"] == size


def test_errors_and_pragmas_of_the_library_outlast_its_preamble():
    library = "int broken = missing;\n#pragma pack(1)\n"
    for _ in range(4):
        _, sizes, errors = parsed(library, "struct Packed { char c; double d; }; int other = absent;")
        assert sizes["Packed"] == 9
        assert [error for error in errors if "undeclared" in error] == [
            "use of undeclared identifier 'missing'",
            "use of undeclared identifier 'absent'",
        ]
