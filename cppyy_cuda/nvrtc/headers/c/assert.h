// In C this is a macro.
#include_next <assert.h>
#define static_assert _Static_assert
