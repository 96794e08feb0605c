// glibc's declarations. Writing to stdout and stderr goes to the device's printf; files stay on the host. Where one of
// the two is not named in the call itself, it is the host's pointer, and c_library/streams.h has the function.
#ifndef _CPPYY_CUDA_STDIO_H
#define _CPPYY_CUDA_STDIO_H 1
#ifdef CPPYY_CUDA_DECLARING
#define printf cppyy_cuda_host_printf
#define vprintf cppyy_cuda_host_vprintf
#define puts cppyy_cuda_host_puts
#define putchar cppyy_cuda_host_putchar
#endif
#include_next <stdio.h>
#ifdef CPPYY_CUDA_DECLARING
#undef printf
#undef puts
#undef putchar
#undef vprintf
#endif

extern "C++" {
namespace cppyy_cuda {
struct Console {
    bool is_for_errors;

    explicit constexpr Console(bool is_for_errors) : is_for_errors(is_for_errors) {}
    operator FILE*() const { return is_for_errors ? ::stderr : ::stdout; }
};
}  // namespace cppyy_cuda
using cppyy_cuda_console = cppyy_cuda::Console;
template <class... A> int fprintf(cppyy_cuda::Console, const char* format, A... a) { return printf(format, a...); }
template <class = void> int vprintf(const char*, va_list);
inline int puts(const char* text) { return printf("%s\n", text); }
inline int putchar(int c) { return printf("%c", c), c; }
inline int fputs(const char* text, cppyy_cuda::Console) { return printf("%s", text); }
inline int fputc(int c, cppyy_cuda::Console) { return putchar(c); }
inline int fflush(cppyy_cuda::Console) { return 0; }
}
#undef stdout
#undef stderr
#define stdout cppyy_cuda_console(0)
#define stderr cppyy_cuda_console(1)
#endif
