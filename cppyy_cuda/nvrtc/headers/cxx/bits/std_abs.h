// abs is built into NVRTC for all but two types.
#pragma once
extern "C++" {
constexpr long double abs(long double x) { return x < 0 ? -x : x + 0; }
constexpr __int128 abs(__int128 x) { return x < 0 ? -x : x; }
namespace std {
using ::abs;
}
}
