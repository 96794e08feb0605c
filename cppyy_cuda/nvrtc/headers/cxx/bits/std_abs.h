// abs is built into NVRTC for all but two types.
#ifndef _GLIBCXX_BITS_STD_ABS_H
#define _GLIBCXX_BITS_STD_ABS_H 1
extern "C++" {
constexpr long double abs(long double x) { return x < 0 ? -x : x + 0; }
constexpr __int128 abs(__int128 x) { return x < 0 ? -x : x; }
namespace std {
using ::abs;
}
}
#endif
