// Keeps glibc to standard C++: no assembler names, no attributes of recent GCCs.
#undef __GNUC_PREREQ
#define __GNUC_PREREQ(major, minor) 0
#include_next <sys/cdefs.h>
#undef __REDIRECT
#undef __REDIRECT_NTH
#undef __REDIRECT_NTHNL
#undef __THROW
#undef __THROWNL
#undef __NTH
#define __THROW noexcept
#define __THROWNL noexcept
#define __NTH(function) function noexcept
#undef __flexarr
#define __flexarr [1]
#undef __restrict
