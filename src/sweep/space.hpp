// Lists the points of a tuning space, or a sample of them.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "sweep/spec.hpp"

namespace lanewise::sweep {

// Calls `visit` for each point that meets the restrictions, in the order of nested loops with the
// first parameter outermost. A restriction that cannot be evaluated, for a division by zero say, is
// an InputError unless another one rules the point out.
void for_each_point(const Spec& spec, const std::function<void(const Point&)>& visit);

// Keeps the points whose sorted NAME=VALUE text has the lowest hash. So a smaller sample is part of
// a larger one, and a point that was drawn stays drawn when others leave the space.
class Sampler {
 public:
  // Without a size, all are kept.
  Sampler(const Spec& spec, std::optional<std::uint64_t> size, std::uint64_t seed)
      : spec_(spec), size_(size), seed_(seed) {}

  void offer(const Point& point);

  // Lowest hash first.
  std::vector<Point> sample() const;

 private:
  const Spec& spec_;
  std::optional<std::uint64_t> size_;
  std::uint64_t seed_;
  std::vector<std::pair<std::uint64_t, Point>> heap_;
};

}  // namespace lanewise::sweep
