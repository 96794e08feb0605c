// In C these are macros.
#define alignas _Alignas
#define alignof _Alignof
