#pragma once
#include <algorithm>

// A namespace of its own keeps the library apart from any other in the same interpreter.
namespace smoothing {
struct Window {
    int radius;
    double mean(const double* values, long size, long at) const {
        long first = std::max(at - radius, 0L), last = std::min(at + radius, size - 1);
        double sum = 0;
        for (long i = first; i <= last; ++i) sum += values[i];
        return sum / (last - first + 1);
    }
};
}  // namespace smoothing
