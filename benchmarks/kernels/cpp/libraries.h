// Workloads over published libraries.
#pragma once
#include <eigen3/Eigen/Dense>
#include <glm/glm.hpp>

namespace work {
__device__ inline void solve(const double* matrix, const double* right, double* x) {
    Eigen::Matrix3d m = Eigen::Map<const Eigen::Matrix3d>(matrix) + 4 * Eigen::Matrix3d::Identity();
    Eigen::Map<Eigen::Vector3d>{x} = m.inverse() * Eigen::Map<const Eigen::Vector3d>(right);
}
}  // namespace work
