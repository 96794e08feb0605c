// glibc's declarations, except for what NVRTC has built in.
#ifndef _CPPYY_CUDA_STRING_H
#define _CPPYY_CUDA_STRING_H 1
#ifdef CPPYY_CUDA_DECLARING
#define memcpy cppyy_cuda_host_memcpy
#define memset cppyy_cuda_host_memset
#endif
#include_next <string.h>
#ifdef CPPYY_CUDA_DECLARING
#undef memcpy
#undef memset
#endif

extern "C" {
inline char* strcpy(char* to, const char* from) noexcept { return (char*)memcpy(to, from, strlen(from) + 1); }
inline char* strcat(char* to, const char* from) noexcept { return strcpy(to + strlen(to), from), to; }
inline char* strchr(const char* text, int c) noexcept { return (char*)memchr(text, c, strlen(text) + 1); }
inline char* strncpy(char* to, const char* from, size_t n) noexcept {
    for (size_t i = 0; i < n; ++i) to[i] = *from ? *from++ : 0;
    return to;
}
inline char* strrchr(const char* text, int c) noexcept {
    for (size_t i = strlen(text) + 1; i--;)
        if (text[i] == char(c)) return (char*)text + i;
    return nullptr;
}
inline size_t strspn(const char* text, const char* set) noexcept {
    size_t n = 0;
    while (text[n] && strchr(set, text[n])) ++n;
    return n;
}
inline size_t strcspn(const char* text, const char* set) noexcept {
    size_t n = 0;
    while (!strchr(set, text[n])) ++n;
    return n;
}
inline char* strpbrk(const char* text, const char* set) noexcept { return *(text += strcspn(text, set)) ? (char*)text : nullptr; }
inline char* strncat(char* to, const char* from, size_t n) noexcept {
    char* end = to + strlen(to);
    while (n-- && *from) *end++ = *from++;
    return *end = 0, to;
}
inline char* strstr(const char* text, const char* part) noexcept {
    for (size_t n = strlen(part); strncmp(text, part, n); ++text)
        if (!*text) return nullptr;
    return (char*)text;
}
}
#endif
