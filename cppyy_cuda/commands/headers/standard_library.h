// The parts of the standard library that new versions of GCC or NVRTC are likeliest to break.
#include <algorithm>
#include <array>
#include <complex>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <random>
#include <string>
#include <tuple>
#include <unordered_map>
#include <variant>
#include <vector>
#if __cplusplus >= 202002L
#include <ranges>
#include <span>
#endif

double doctor(double x) {
    int n = x;
    std::vector<double> values(n, x);
    values[1] = 2;
    std::sort(values.begin(), values.end());
    std::array<double, 2> ends{values.front(), values.back()};
    std::map<int, double> sorted{{n, x}};
    std::unordered_map<int, double> hashed{{n, x}};
    std::optional<double> maybe = x;
    std::variant<int, double> either = x;
    std::function<double(double)> twice = [](double y) { return 2 * y; };
    std::minstd_rand random(n);
    double sum = ends[n % 2] + sorted[n] + hashed[n] + *maybe + std::get<double>(either) + twice(x) + random() % 8;
    sum += std::string(n, 'a')[1] + *std::make_shared<double>(x) + std::get<0>(std::make_tuple(x, n));
    sum += std::abs(std::complex<double>(x, 1) / std::complex<double>(1, x));
#if __cplusplus >= 202002L
    for (double y : std::views::transform(std::span(values), [](double y) { return y * y; })) sum += y;
#endif
    return sum;
}
