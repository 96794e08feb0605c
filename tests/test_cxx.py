"""The token cursor, the bracket matcher, the parser of type names and the reader of `#include`."""

import random

import pytest

from cppyy_cuda.cxx import brackets, include_directives, lexer, literals, type_names
from cppyy_cuda.cxx.statements import Statements


def cursor_at(marked):
    """Returns a cursor, and the index of the token that `@` precedes."""
    before, _, after = marked.partition("@")
    return Statements(lexer.tokens(f"{before} {after}")), len(lexer.tokens(before))


@pytest.mark.parametrize(
    ("method", "marked", "rest"),
    [
        ("after", 'f@(a, ")", (b)) + c', "+ c"),
        ("after", "f(a@) + c", "+ c"),
        ("after", "@{ f( f( ) } x", "x"),
        ("partner", "a[b[0]@] c", "[ b [ 0 ] ] c"),
        ("after_angles", "A@<B<(1 > 2)>> x", "x"),
        ("opening_angle", "A<B<(1 < 2)>@> x", "< B < ( 1 < 2 ) > > x"),
        ("after_template_heads", "@template <class T = A<int>> template <> void f()", "void f ( )"),
        ("after_name", "@::a::B<int, C<2>>::d(x)", "( x )"),
        ("start_of_name", "return ::a::b::@c", ":: a :: b :: c"),
        ("start_of_name", "a < b && c > ::@d", ":: d"),
        ("after_argument", "f(@g<1, 2>(x), y)", ", y )"),
        ("after_argument", "f(@a < b, c > d)", ", c > d )"),
        ("end_of", "@if (a) l: b; else { c; } d;", "d ;"),
        ("end_of", "@try { a; } catch (A) {} catch (...) {} b;", "b ;"),
    ],
)
def test_the_cursor_steps_over(method, marked, rest):
    cursor, at = cursor_at(marked)
    assert " ".join(cursor.texts[getattr(cursor, method)(at) :]) == rest


def test_the_cursor_stops_where_a_group_ends():
    cursor, at = cursor_at("f(@a < b[0], c) > d")
    assert [cursor.text(index) for index in cursor.outermost(at)] == ["a", "<", "b", "[", "]", ",", "c", ")"]
    assert cursor.after_angles(at + 1) is None
    assert cursor.text(cursor.next_of("d", at)) == ")"
    assert (cursor.parents[at], cursor.text(-1), cursor.text(99)) == (1, "", "")


def test_brackets_have_the_same_partners_in_text_and_in_tokens():
    choose = random.Random(0)
    for _ in range(200):
        code = "".join(choose.choices("()[]{},", k=16))
        cursor = Statements(lexer.tokens(code))
        for at in (at for at, mark in enumerate(code) if mark != ","):
            assert brackets.partner(code, at) == cursor.partner(at), code
    code = "f(a, g(b, c), {d; e}); h("
    assert [code[start:end] for start, end in brackets.arguments(code, 1)] == ["a", " g(b, c)", " {d; e}"]
    assert brackets.arguments(code, len(code) - 1) == []
    assert code[brackets.next_of(";", code, 0) :] == "; h("


@pytest.mark.parametrize(
    ("function", "name", "expected"),
    [
        ("split_list", "int, A<B, C>, void (*)(D, E), ", ["int", "A<B, C>", "void (*)(D, E)"]),
        ("split_list", "1 << 3, a < b, p->q, ',', \"(,\"", ["1 << 3", "a < b", "p->q", "','", '"(,"']),
        ("split_scopes", "::a::B<c::D>::operator<", ["", "a", "B<c::D>", "operator<"]),
        ("template_of", "m::M<A<(1 > 2)>, B<(1 < 2)>, '>'>", ("m::M", ["A<(1 > 2)>", "B<(1 < 2)>", "'>'"])),
        ("template_of", "A<int>::B<int>", ("A<int>::B<int>", [])),
        ("template_of", "A<int>*", ("A<int>*", [])),
        ("without_arguments", "A<int(int)>::B (C<D>::*)(E<F>)", "A::B (C::*)(E)"),
        ("without_brackets", "A<int>::operator<(B<C>) const", "A::operator< const"),
        ("unqualified", "a::B<int>::C<d::E>", "C"),
        ("leading_arguments", "<A<B>>::c<D>", "<A<B>>"),
        ("leading_arguments", "< b) { f(c); }", ""),
    ],
)
def test_a_type_name_is_parsed(function, name, expected):
    assert getattr(type_names, function)(name) == expected


def test_includes_are_read():
    text = (
        '\ufeff#include "é.h"\n  # include<b>\n// #include <no>\n/*\n#include <c>\n*/ #include_next <d>\n#include M\n'
    )
    for source in (text, text.encode()):
        every = [(each.name, each.is_quoted, each.is_next) for each in include_directives.read(source)]
        assert every == [("é.h", 1, 0), ("b", 0, 0), ("c", 0, 0), ("d", 0, 1), ("", 0, 0)]
        assert [each.operand for each in include_directives.named(source, skip_comments=True)] == ['"é.h"', "<b>"]
    assert include_directives.rename('# include "a" // a\n', str.upper) == '# include "A" // a\n'
    assert include_directives.blanked("a\n#include M // c\nb") == f"a\n{' ' * 15}\nb"
    assert include_directives.sole(" #include <a>\n").name == "a"
    assert include_directives.sole("#include <a>\nint b;") is None
    probing = "#define __has_include(x) 0\n#if __has_include(<a>) || __has_include_next(M)"
    assert [(each.name, each.is_next) for each in include_directives.probes(probing)] == [("a", False), ("", True)]


@pytest.mark.parametrize(
    "number, expected",
    [
        ("0x10", ("int", 16)), ("010", ("int", 8)), ("0b11", ("int", 3)), ("0", ("int", 0)), ("1U", ("unsigned int", 1)),
        ("1l", ("long", 1)), ("1LLu", ("unsigned long long", 1)), ("0xffffffff", ("unsigned int", 2**32 - 1)),
        ("4294967295", ("long", 2**32 - 1)), ("0xcbf29ce484222325", ("unsigned long", 0xCBF29CE484222325)),
        ("2.", ("double", 2)), ("15e-1", ("double", 1.5)), ("1.5f", ("", "1.5f")), ("1.5L", ("", "1.5L")), ("1_km", ("", "1_km")),
    ],
)  # fmt: skip
def test_a_number_has_the_type_that_cpp_gives_it(number, expected):
    assert literals.typed_value(number) == expected
