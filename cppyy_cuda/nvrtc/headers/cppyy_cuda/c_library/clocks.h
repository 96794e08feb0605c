// C's clocks. All of them read the device's timer, which counts nanoseconds and which the driver sets to the host's time.
#pragma once

namespace cppyy_cuda {
inline long nanoseconds() {
    long now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    return now;
}
}  // namespace cppyy_cuda

// A `timespec` and a `timeval` are both two longs.
extern "C" {
int clock_gettime(int, long* now) {
    long ticks = cppyy_cuda::nanoseconds();
    return now[0] = ticks / 1000000000, now[1] = ticks % 1000000000, 0;
}
int gettimeofday(long* now, int* zone) {
    if (now) clock_gettime(0, now), now[1] /= 1000;
    if (zone) zone[0] = zone[1] = 0;
    return 0;
}
long time(long* copy) {
    long seconds = cppyy_cuda::nanoseconds() / 1000000000;
    return copy ? *copy = seconds : seconds;
}
long cppyy_cuda_host_clock() { return cppyy_cuda::nanoseconds() / 1000; }
}
