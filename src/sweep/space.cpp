#include "sweep/space.hpp"

#include <fmt/core.h>
#include <xxhash.h>

#include <algorithm>

#include "support/text.hpp"

namespace lanewise::sweep {
namespace {

constexpr std::uint64_t kMaxSteps = 100'000'000;
constexpr std::size_t kMaxPoints = 1'000'000;
constexpr std::size_t kMaxParameters = 1000;

// Tries each restriction as soon as the parameters that it needs have values.
class Walk {
 public:
  Walk(const Spec& spec, const std::function<void(const Point&)>& visit)
      : spec_(spec), visit_(visit), point_(spec.parameters.size()), due_(point_.size() + 1) {
    for (const Restriction& rule : spec.restrictions) due_[rule.parameters_needed].push_back(&rule);
  }

  void descend(std::size_t depth, const InputError* doubt) {
    if (++steps_ > kMaxSteps) {
      throw InputError(
          {spec_.path.string(), 1},
          fmt::format("the space takes over {} steps to list", with_commas(kMaxSteps)),
          "fix some parameters with -D NAME=VALUE, or write the restricted ones first");
    }
    std::optional<InputError> error;
    for (const Restriction* rule : due_[depth]) {
      try {
        if (!rule->holds(point_)) return;
      } catch (const InputError& thrown) {
        if (doubt == nullptr) doubt = &error.emplace(thrown);
      }
    }
    if (depth == point_.size()) return arrive(doubt);
    const std::size_t count = spec_.parameters[depth].values.size();
    for (point_[depth] = 0; point_[depth] < count; ++point_[depth]) descend(depth + 1, doubt);
  }

 private:
  void arrive(const InputError* doubt) const {
    if (doubt == nullptr) return visit_(point_);
    throw InputError(
        doubt->where(),
        fmt::format("{}, with {}", doubt->cause(), join(spec_.definitions(point_), " ")),
        doubt->fix());
  }

  const Spec& spec_;
  const std::function<void(const Point&)>& visit_;
  Point point_;
  std::vector<std::vector<const Restriction*>> due_;
  std::uint64_t steps_ = 0;
};

}  // namespace

void for_each_point(const Spec& spec, const std::function<void(const Point&)>& visit) {
  if (spec.parameters.size() > kMaxParameters) {
    throw InputError({spec.path.string(), 1},
                     fmt::format("there are over {} parameters", with_commas(kMaxParameters)));
  }
  Walk(spec, visit).descend(0, nullptr);
}

void Sampler::offer(const Point& point) {
  std::vector<std::string> definitions = spec_.definitions(point);
  std::ranges::sort(definitions);
  const std::string text = join(definitions, " ");
  heap_.emplace_back(XXH3_64bits_withSeed(text.data(), text.size(), seed_), point);
  std::ranges::push_heap(heap_);
  if (size_ && heap_.size() > *size_) {
    std::ranges::pop_heap(heap_);
    heap_.pop_back();
  }
  if (heap_.size() > kMaxPoints) {
    throw InputError({spec_.path.string(), 1},
                     fmt::format("there are over {} configurations", with_commas(kMaxPoints)),
                     "take some of them with --sample N");
  }
}

std::vector<Point> Sampler::sample() const {
  auto sorted = heap_;
  std::ranges::sort_heap(sorted);
  std::vector<Point> points;
  points.reserve(sorted.size());
  for (auto& [hash, point] : sorted) points.push_back(std::move(point));
  return points;
}

}  // namespace lanewise::sweep
