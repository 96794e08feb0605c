"""A pointer that a thread stores by one way into its `per_thread` object is followed when it is loaded by another."""

import cppyy_cuda  # isort: skip
import cppyy
import pytest
from isolation import isolated, program
from support import program_of
from thread_objects import threads_and_host

from cppyy_cuda.link.analysis.effects import Effect

# Each has members, and two names of one pointer.
CASES = {
    "two pointers to an object": ("N* a = new N; N* b = a;", "a->p", "b->p"),
    "an element": ("std::vector<N> v{2}; N* b = &v[1];", "b->p", "v[1].p"),
    "a base class": ("struct M : Tag, N {}; M* m = new M; N* b = m;", "m->p", "b->p"),
    "the root": ("int* p = nullptr; struct C { H* up; }; C* c = new C{this};", "c->up->p", "p"),
    "an iterator": ("std::list<int*> v{4}; std::list<int*>::iterator i = v.begin();", "v.front()", "*i"),
    "a buffer": ("struct B { long room[4]; }; B* a = new B{}; B* b = a;", "((int**)a->room)[x]", "((int**)b->room)[x]"),
    "a pool": ("char* pool = (char*)calloc(64, 1); N* b = (N*)pool;", "((N*)pool)->p", "b->p"),
    "a pointer to void*": ("N* a = new N; void** b = (void**)&a->p;", "*b", "a->p"),
    "a common beginning": ("struct A { long i; int* q; }; N* b = new N; A* a = (A*)b;", "a->q", "b->p"),
}


@pytest.mark.gpu
@pytest.mark.parametrize("name", CASES)
def test_each_thread_has_its_own_copy_of_what_it_writes_through_an_alias(name):
    members, stored, loaded = CASES[name]
    cpp = program(f"""struct N {{ long k = 0; int* p = nullptr; }}; struct Tag {{ long tag = 0; }};
        struct H {{ {members} int* y = new int(3);
            __attribute__((noinline)) void set(int x) {{ {stored} = y; }}
            __attribute__((noinline)) void add(int x) {{ *({loaded}) += x + 1; }}
            int t(int x) {{ set(x); add(x); return *y; }} }};""")
    assert isolated(threads_and_host, cpp, {}) == ([4, 5, 6, 7],) * 2


def test_two_members_of_one_class_are_no_aliases():
    cppyy.cppdef("""struct Cursor { double *table = new double[9], *at = nullptr, *work = new double[9]; };
        struct HasCursor { Cursor* c = new Cursor;
            __attribute__((noinline)) void seek(int x) { c->at = c->table + x; }
            double t(int x) { seek(x); return c->work[x] = *c->at; } };""")

    def body(out, own):
        out[0] = own.t(int(out[0]))

    effects = program_of(body, cppyy_cuda.per_thread(cppyy.gbl.HasCursor())).effects
    written = {key.label for key in effects.field_keys(Effect.WRITTEN, Effect.PERHAPS_WRITTEN)}
    assert written == {"HasCursor::c", "Cursor::work"}
