// <assert.h> for files written in C, where static_assert is a macro.
#include_next <assert.h>
#define static_assert _Static_assert
