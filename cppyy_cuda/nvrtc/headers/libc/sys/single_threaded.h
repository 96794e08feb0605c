// A variable of the host's C library, which libstdc++ asks before it counts references.
#pragma once
constexpr char __libc_single_threaded = 0;
