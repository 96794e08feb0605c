// What POSIX and glibc add to <string.h>, as in the "C" locale, and the functions that reverse the bytes of a number.
#pragma once

extern "C" {
size_t strnlen(const char* text, size_t most) {
    size_t length = 0;
    while (length < most && text[length]) ++length;
    return length;
}
char* strndup(const char* text, size_t most) {
    size_t length = strnlen(text, most);
    char* copy = (char*)malloc(length + 1);
    return copy ? (copy[length] = 0, (char*)memcpy(copy, text, length)) : copy;
}
char* strdup(const char* text) { return strndup(text, ~size_t(0)); }

int strncasecmp(const char* a, const char* b, size_t most) {
    auto lower = [](unsigned char c) { return c >= 'A' && c <= 'Z' ? c + ('a' - 'A') : c; };
    for (; most && *a && lower(*a) == lower(*b); --most) ++a, ++b;
    return most ? lower(*a) - lower(*b) : 0;
}
int strcasecmp(const char* a, const char* b) { return strncasecmp(a, b, ~size_t(0)); }

char* strchrnul(const char* text, int c) {
    while (*text && *text != char(c)) ++text;
    return (char*)text;
}
char* strsep(char** rest, const char* separators) {
    char *token = *rest, *end = token;
    if (!token) return token;
    while (*end && !*strchrnul(separators, *end)) ++end;
    *rest = *end ? (*end = 0, end + 1) : nullptr;
    return token;
}
char* strtok_r(char* text, const char* separators, char** rest) {
    if (!text) text = *rest;
    while (*strchrnul(separators, *text)) ++text;
    char* end = text;
    while (*end && !*strchrnul(separators, *end)) ++end;
    *rest = *end ? (*end = 0, end + 1) : end;
    return *text ? text : nullptr;
}

void* mempcpy(void* to, const void* from, size_t size) { return (char*)memcpy(to, from, size) + size; }
char* stpcpy(char* to, const char* from) { return (char*)mempcpy(to, from, strlen(from) + 1) - 1; }
void bzero(void* place, size_t size) { memset(place, 0, size); }
void explicit_bzero(void* place, size_t size) {
    while (size--) ((volatile char*)place)[size] = 0;
}
void* memrchr(const void* place, int c, size_t size) {
    while (size--)
        if (((const char*)place)[size] == char(c)) return (char*)place + size;
    return nullptr;
}
void* memmem(const void* place, size_t size, const void* part, size_t length) {
    for (size_t at = 0; length <= size && at <= size - length; ++at)
        if (!memcmp((const char*)place + at, part, length)) return (char*)place + at;
    return nullptr;
}

unsigned short htons(unsigned short x) { return x << 8 | x >> 8; }
unsigned short ntohs(unsigned short x) { return htons(x); }
unsigned htonl(unsigned x) { return unsigned(htons(x)) << 16 | htons(x >> 16); }
unsigned ntohl(unsigned x) { return htonl(x); }
}
