// The clocks of <chrono>, which must come before this.
#pragma once

namespace std::chrono {
inline nanoseconds cppyy_cuda_timer() {
    long now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    return nanoseconds(now);
}
steady_clock::time_point steady_clock::now() noexcept { return time_point(cppyy_cuda_timer()); }
system_clock::time_point system_clock::now() noexcept { return time_point(cppyy_cuda_timer()); }
}  // namespace std::chrono
