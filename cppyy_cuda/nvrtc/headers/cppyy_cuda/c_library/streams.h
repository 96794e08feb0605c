// Output to a `FILE*` that is not known until the kernel runs, such as one that is kept in a field.
//
// `stdout` and `stderr` are mirrors of the host's variables, so they compare with other pointers as on the host. Both
// print to standard output, and any other stream stops the thread.
#pragma once
#include <cppyy_cuda/c_library/formatting.h>

extern "C" {
struct _IO_FILE;
extern _IO_FILE *stdout, *stderr;
}

namespace cppyy_cuda::formatting {
inline void demand_console(_IO_FILE* stream) {
    if (stream != stdout && stream != stderr) fail("only the host can write to a file other than stdout or stderr", "fprintf", 0);
}
}  // namespace cppyy_cuda::formatting

extern "C" {
int vfprintf(_IO_FILE* stream, const char* format, va_list arguments) {
    char line[256];
    cppyy_cuda::formatting::demand_console(stream);
    return cppyy_cuda::formatting::format({line, sizeof line, true}, format, arguments);
}
int fprintf(_IO_FILE* stream, const char* format, ...) {
    va_list arguments;
    va_start(arguments, format);
    return vfprintf(stream, format, arguments);
}
int fputs(const char* text, _IO_FILE* stream) { return cppyy_cuda::formatting::demand_console(stream), printf("%s", text), 1; }
int fputc(int c, _IO_FILE* stream) { return cppyy_cuda::formatting::demand_console(stream), printf("%c", c), (unsigned char)c; }
int putc(int c, _IO_FILE* stream) { return fputc(c, stream); }
int fflush(_IO_FILE*) { return 0; }
}
