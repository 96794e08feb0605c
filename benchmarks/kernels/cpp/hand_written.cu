// The rivals: hand-written kernels, and with WRAPPERS hand-written functions for declare_device.
#include <math.h>
#include "workloads.h"
#include "libraries.h"
#include "device_libraries.cuh"
using namespace work;

// stb_perlin.h with __device__, which workloads.py makes.
#include "perlin.cuh"

__device__ inline float trace(const glm::vec4* spheres, int i) {
    glm::vec3 way = glm::normalize(glm::vec3(float(i & 2047) - 1024.f, float(i >> 11) - 1024.f, 1024.f)), normal(0.f);
    float nearest = 1e9f;
    for (int j = 0; j < 64; ++j) {
        glm::vec3 centre(spheres[j]);
        float along = glm::dot(centre, way), inside = spheres[j].w - glm::dot(centre, centre) + along * along;
        if (inside > 0 && along - glm::sqrt(inside) < nearest) {
            nearest = along - glm::sqrt(inside);
            normal = glm::normalize(way * nearest - centre);
        }
    }
    return glm::reflect(way, normal).y;
}

#ifdef WRAPPERS
#define WRAPPER(name, result, ...) extern "C" __device__ int wrapped_##name(result* out, __VA_ARGS__)
WRAPPER(axpy, float, float a, float x, float y) { return *out = axpy(a, x, y), 0; }
WRAPPER(black_scholes, double, double s, double k, double t) { return *out = black_scholes(s, k, t), 0; }
WRAPPER(pull, int, const Vec3* bodies, int n, int i, Vec3* pulls) { return pulls[i] = pull(bodies, n, bodies[i]), 0; }
WRAPPER(attract, int, const Vec3* body, const Vec3* at, Vec3* total) {
    Vec3 d = *body - *at;
    return *total = *total + d * d.inverse_cube(), 0;
}
WRAPPER(trace, float, const glm::vec4* spheres, int i) { return *out = trace(spheres, i), 0; }
WRAPPER(step, int, Particle* all, long i, float dt) { return all[i].step(dt), 0; }
WRAPPER(solve, int, const double* m, const double* b, double* x, long i) { return solve(m + 9 * i, b + 3 * i, x + 3 * i), 0; }
WRAPPER(noise, float, float x, float y) { return *out = stb_perlin_noise3(x, y, 0.5f, 0, 0, 0), 0; }
WRAPPER(block_sum, float, float x) { return *out = block_sum(x), 0; }
WRAPPER(seed, int, curandStatePhilox4_32_10_t* state, long i) { return curand_init(1, i, 0, state), 0; }
WRAPPER(draw, float, curandStatePhilox4_32_10_t* state) { return *out = curand_normal(state), 0; }
#else
#define KERNEL extern "C" __global__ void
#define INDEX int i = blockIdx.x * blockDim.x + threadIdx.x

KERNEL saxpy(int n, float* out, const float* x, const float* y) {
    if (INDEX; i < n) out[i] = axpy(2, x[i], y[i]);
}
KERNEL grid_stride(int n, float* out, const float* x, const float* y) {
    for (INDEX; i < n; i += blockDim.x * gridDim.x) out[i] = axpy(2, x[i], y[i]);
}
KERNEL options(int n, double* out, const double* spot, const double* strike, const double* years) {
    if (INDEX; i < n) out[i] = black_scholes(spot[i], strike[i], years[i]);
}
KERNEL n_body(int n, Vec3* out, const Vec3* bodies) {
    if (INDEX; i < n) out[i] = pull(bodies, n, bodies[i]);
}
KERNEL triangle(int n, Vec3* out, const Vec3* bodies) {
    if (INDEX; i < n) out[i] = pull(bodies + i + 1, n - i - 1, bodies[i]);
}
KERNEL particles(int n, Particle* all) {
    if (INDEX; i < n) all[i].step(0.01f);
}
KERNEL rays(int n, float* out, const glm::vec4* spheres) {
    if (INDEX; i < n) out[i] = trace(spheres, i);
}
KERNEL solves(int n, double* out, const double* matrices, const double* rights) {
    if (INDEX; i < n) solve(matrices + 9 * i, rights + 3 * i, out + 3 * i);
}
KERNEL perlin(int n, float* out) {
    if (INDEX; i < n) out[i] = stb_perlin_noise3((i & 8191) / 64.f, (i >> 13) / 64.f, 0.5f, 0, 0, 0);
}
KERNEL reduction(int n, float* out, const float* x) {
    float sum = 0;
    for (int k = 0; k < 16; ++k) sum += x[blockIdx.x * 4096 + k * 256 + threadIdx.x];
    sum = block_sum(sum);
    if (threadIdx.x == 0) out[blockIdx.x] = sum;
}
KERNEL monte_carlo(int n, float* out) {
    INDEX;
    curandStatePhilox4_32_10_t state;
    curand_init(1, i, 0, &state);
    float sum = 0;
    for (int k = 0; k < 256; ++k) sum += fmaxf(expf(0.2f * curand_normal(&state)) - 1, 0);
    out[i] = sum;
}
KERNEL columns(int n, float* out, const float* matrix, long rows, long stride) {
    if (INDEX; i < n) {
        float total = 0;
        for (long j = 0; j < rows; ++j) total += matrix[j * stride + i] * matrix[j * stride + i];
        out[i] = total;
    }
}
#endif
