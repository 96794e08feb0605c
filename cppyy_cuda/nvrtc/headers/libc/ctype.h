// glibc's declarations, defined for the "C" locale.
#ifndef _CPPYY_CUDA_CTYPE_H
#define _CPPYY_CUDA_CTYPE_H 1
#include_next <ctype.h>

extern "C" {
inline int isdigit(int c) noexcept { return c >= '0' && c <= '9'; }
inline int isupper(int c) noexcept { return c >= 'A' && c <= 'Z'; }
inline int islower(int c) noexcept { return c >= 'a' && c <= 'z'; }
inline int isalpha(int c) noexcept { return isupper(c) || islower(c); }
inline int isalnum(int c) noexcept { return isalpha(c) || isdigit(c); }
inline int isspace(int c) noexcept { return c == ' ' || (c >= '\t' && c <= '\r'); }
inline int isprint(int c) noexcept { return c >= ' ' && c <= '~'; }
inline int isgraph(int c) noexcept { return isprint(c) && c != ' '; }
inline int ispunct(int c) noexcept { return isgraph(c) && !isalnum(c); }
inline int iscntrl(int c) noexcept { return (c >= 0 && c < ' ') || c == 127; }
inline int isblank(int c) noexcept { return c == ' ' || c == '\t'; }
inline int toupper(int c) noexcept { return islower(c) ? c - 'a' + 'A' : c; }
inline int tolower(int c) noexcept { return isupper(c) ? c - 'A' + 'a' : c; }
inline int isxdigit(int c) noexcept { return isdigit(c) || (toupper(c) >= 'A' && toupper(c) <= 'F'); }
}
#endif
