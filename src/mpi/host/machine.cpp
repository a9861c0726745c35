#include "mpi/host/machine.hpp"

#include <algorithm>
#include <cmath>

namespace lanewise::mpi {

double interpolate(const std::vector<double>& xs, const std::vector<double>& ys, double x) {
  if (x <= xs.front()) return ys.front();
  if (x >= xs.back()) return ys.back();
  const auto above = static_cast<std::size_t>(std::ranges::upper_bound(xs, x) - xs.begin());
  return std::lerp(ys[above - 1], ys[above],
                   std::log(x / xs[above - 1]) / std::log(xs[above] / xs[above - 1]));
}

double seconds_per_byte(const Machine& machine, double working_set_bytes, std::uint32_t ranks) {
  const Memory& memory = machine.memory;
  const double kib = working_set_bytes / 1024;
  const double alone = interpolate(memory.working_set_kib, memory.alone_gb_per_s, kib);
  const double node =
      interpolate(memory.working_set_kib, memory.full_node_gb_per_s, kib) * machine.cores_per_node;
  return 1e-9 / std::min(alone, node / ranks);
}

}  // namespace lanewise::mpi
