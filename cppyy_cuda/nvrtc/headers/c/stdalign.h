// <stdalign.h> for files written in C, where alignas and alignof are macros.
#define alignas _Alignas
#define alignof _Alignof
