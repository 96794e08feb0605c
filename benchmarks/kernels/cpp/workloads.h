// The C++ that every contender runs: ours through cppyy, most others through nvcc.
#pragma once
#ifndef __CUDACC_RTC__  // for Numbast, whose NVRTC has no such header
#include <cmath>
#endif

namespace work {
__device__ inline float axpy(float a, float x, float y) { return a * x + y; }

__device__ inline double normal(double x) { return 0.5 * erfc(-x * 0.7071067811865476); }
__device__ inline double black_scholes(double spot, double strike, double years) {
    double spread = 0.3 * sqrt(years), d = (log(spot / strike) + 0.02 * years) / spread + 0.5 * spread;
    return spot * normal(d) - strike * exp(-0.02 * years) * normal(d - spread);
}

struct Vec3 {
    float x, y, z;
    __device__ Vec3 operator+(Vec3 o) const { return {x + o.x, y + o.y, z + o.z}; }
    __device__ Vec3 operator-(Vec3 o) const { return {x - o.x, y - o.y, z - o.z}; }
    __device__ Vec3 operator*(float k) const { return {x * k, y * k, z * k}; }
    __device__ float inverse_cube() const {
        float squared = x * x + y * y + z * z + 0.01f;
        return 1 / (squared * sqrtf(squared));
    }
};
__device__ inline Vec3 pull(const Vec3* bodies, int count, Vec3 at) {
    Vec3 total{};
    for (int j = 0; j < count; ++j) {
        Vec3 d = bodies[j] - at;
        total = total + d * d.inverse_cube();
    }
    return total;
}

struct Particle {
    Vec3 at, speed;
    __device__ void step(float dt) {
        speed = speed - at * dt;
        at = at + speed * dt;
    }
};

template <class Values> __device__ float sum_of_squares(const Values& values) {
    float total = 0;
    for (float x : values) total += x * x;
    return total;
}
}  // namespace work
