// A scene for raytracer.py. It is ordinary C++, with virtual functions and members that own memory.
#pragma once
#include <cmath>
#include <memory>
#include <vector>

namespace rt {
struct Vec {
    float x = 0, y = 0, z = 0;
    Vec operator+(Vec o) const { return {x + o.x, y + o.y, z + o.z}; }
    Vec operator-(Vec o) const { return {x - o.x, y - o.y, z - o.z}; }
    Vec operator*(float k) const { return {x * k, y * k, z * k}; }
    float dot(Vec o) const { return x * o.x + y * o.y + z * o.z; }
    Vec unit() const { return *this * (1 / std::sqrt(dot(*this))); }
};

struct Ray {
    Vec from, way;
};

struct Hit {
    float distance = INFINITY;
    Vec point, normal, colour;
    float mirror = 0;
    explicit operator bool() const { return distance < INFINITY; }
    Ray towards(Vec way) const { return {point + normal * 1e-3f, way}; }
    Ray bounce(const Ray& ray) const { return towards(ray.way - normal * (2 * ray.way.dot(normal))); }
};

struct Shape {
    virtual ~Shape() = default;
    virtual Hit intersect(const Ray&) const = 0;
};

class Sphere : public Shape {
    Vec centre, colour;
    float radius, mirror;

  public:
    Sphere(Vec centre, float radius, Vec colour, float mirror) : centre(centre), colour(colour), radius(radius), mirror(mirror) {}
    Hit intersect(const Ray& ray) const override {
        Vec to = centre - ray.from;
        float along = to.dot(ray.way), inside = radius * radius - to.dot(to) + along * along;
        if (inside < 0 || along < std::sqrt(inside)) return {};
        float distance = along - std::sqrt(inside);
        Vec point = ray.from + ray.way * distance;
        return {distance, point, (point - centre).unit(), colour, mirror};
    }
};

struct Floor : Shape {
    Hit intersect(const Ray& ray) const override {
        if (ray.way.y >= 0) return {};
        float distance = -ray.from.y / ray.way.y;
        Vec point = ray.from + ray.way * distance;
        float shade = int(std::floor(point.x) + std::floor(point.z)) & 1 ? 0.9f : 0.35f;
        return {distance, point, {0, 1, 0}, {shade, shade, shade}, 0.15f};
    }
};

class Scene {
    std::vector<std::unique_ptr<Shape>> shapes;

  public:
    Vec sun = Vec{-1, 2, -1}.unit();
    Scene() { shapes.push_back(std::make_unique<Floor>()); }
    void add_sphere(Vec centre, float radius, Vec colour, float mirror) {
        shapes.push_back(std::make_unique<Sphere>(centre, radius, colour, mirror));
    }
    Hit intersect(const Ray& ray) const {
        Hit nearest;
        for (auto& shape : shapes)
            if (Hit hit = shape->intersect(ray); hit.distance < nearest.distance) nearest = hit;
        return nearest;
    }
    Vec sky(const Ray& ray) const { return Vec{0.8f, 0.88f, 1} - Vec{0.6f, 0.45f, 0.1f} * std::fmax(ray.way.y, 0.f); }
};
}  // namespace rt
