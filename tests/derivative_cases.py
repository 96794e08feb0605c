"""The C++ that the tests of PyTorch, JAX and derivatives share."""

MODEL = """#include <array>
#include <cmath>
#include <stdexcept>
#include <tuple>
template <class T> T decay(T t, T rate) { return std::exp(-rate * t); }
template <class T> std::pair<T, T> slopes(T t, T rate) { return {-rate * decay(t, rate), -t * decay(t, rate)}; }
void slopes_by_reference(double t, double rate, double& by_t, double& by_rate) { std::tie(by_t, by_rate) = slopes(t, rate); }
struct Slopes { double by_t, by_rate; };
Slopes slopes_in_a_struct(double t, double rate) { return {slopes(t, rate).first, slopes(t, rate).second}; }
double cube(double x) { return x * x * x; }
double step(double x) { return x < 1 ? 0 : 5; }
double root(double x) { if (x < 0) throw std::domain_error("below zero"); return std::sqrt(x); }
double line(double x, const double* c) { return c[0] + x * c[1]; }
double power(int n, double x) { return std::pow(x, n); }
double power_slope(int n, double x) { return n * std::pow(x, n - 1); }
int several(double x, double& square, double wave[2]) { square = x * x, wave[0] = std::sin(x), wave[1] = std::cos(x); return x > 1; }
long whole(double x) { return x; }
struct Gain { double by = 1; double of(double x) const { return by * x; } double slope(double) const { return by; } };
double amplified(const Gain& gain, double x) { return gain.of(x); }
"""
