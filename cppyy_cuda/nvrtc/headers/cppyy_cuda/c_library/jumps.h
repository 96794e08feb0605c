// `setjmp` returns only once, since `longjmp` is host code: a kernel that reaches it is refused, or stops there.
#pragma once

extern "C" {
int _setjmp(void*) { return 0; }
int __sigsetjmp(void*, int) { return 0; }
}
