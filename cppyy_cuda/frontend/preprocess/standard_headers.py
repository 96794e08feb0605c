"""The standard headers that code may use without an `#include`, in the one order in which they are always included."""

# A kernel looks up every identifier among the names of these, since C's names need no `std::`.
OF_C = ("cstddef", "math.h", "cstdint", "cstdio", "cstdlib", "cstring", "cctype", "cerrno")
_OTHERS = """type_traits limits utility concepts bit tuple memory functional string iterator stdexcept iostream sstream
random array vector complex optional variant span string_view numbers initializer_list bitset deque list map set
unordered_map unordered_set stack queue atomic chrono ratio any ranges algorithm numeric cmath climits cfloat cassert
stddef.h stdlib.h forward_list cfenv fstream iomanip thread mutex future condition_variable shared_mutex charconv
compare ctime cinttypes cstdarg cwchar cwctype cuchar clocale csignal csetjmp typeinfo typeindex regex filesystem
source_location scoped_allocator memory_resource system_error locale barrier latch semaphore stop_token syncstream
version unistd.h cppyy_cuda/special_functions.h""".split()
ALL = (*OF_C, *_OTHERS)
# Cling starts with these, and so with their macros.
IN_CLING = tuple(name for name in ALL if name not in ("ranges", "cppyy_cuda/special_functions.h"))
