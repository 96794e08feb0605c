// Declares in C, for libclang, what the macros of our replacement headers expand to. It is read after the C library's
// own declarations.
extern int* cppyy_cuda_errno_at;
#define cppyy_cuda_errno() (*cppyy_cuda_errno_at)
struct _IO_FILE* cppyy_cuda_console(int);
void CPPYY_CUDA_ASSERT(const char*, ...);
#define va_start __builtin_va_start
#define va_arg __builtin_va_arg
#define va_end __builtin_va_end
#define va_copy __builtin_va_copy
typedef __builtin_va_list va_list;
int cppyy_cuda_classify(double, unsigned long);
int cppyy_cuda_isinf(double), isfinite(double), signbit(double), isunordered(double, double);
int isgreater(double, double), isgreaterequal(double, double), isless(double, double), islessequal(double, double);
int islessgreater(double, double);
double _Complex cppyy_cuda_complex(double, double);
long cppyy_cuda_c17_strtol(const char*, char**, int);
long long cppyy_cuda_c17_strtoll(const char*, char**, int);
unsigned long cppyy_cuda_c17_strtoul(const char*, char**, int);
unsigned long long cppyy_cuda_c17_strtoull(const char*, char**, int);
// Without assembler names, glibc's headers turn these functions into macros for their newer versions.
#define CPPYY_CUDA_SCANNING(prefix) \
    int prefix##scanf(const char*, ...), prefix##sscanf(const char*, const char*, ...), prefix##fscanf(struct _IO_FILE*, const char*, ...);
CPPYY_CUDA_SCANNING(__isoc99_) CPPYY_CUDA_SCANNING(__isoc23_)
__typeof__(cppyy_cuda_c17_strtol) __isoc23_strtol;
__typeof__(cppyy_cuda_c17_strtoll) __isoc23_strtoll;
__typeof__(cppyy_cuda_c17_strtoul) __isoc23_strtoul;
__typeof__(cppyy_cuda_c17_strtoull) __isoc23_strtoull;
