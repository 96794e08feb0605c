// Replaces a variable of the host's C library, which libstdc++ reads to decide whether reference counts need atomics.
#ifndef _SYS_SINGLE_THREADED_H
#define _SYS_SINGLE_THREADED_H 1
constexpr char __libc_single_threaded = 0;
#endif
