#include "model/energy.hpp"

#include <algorithm>

namespace lanewise::model {
namespace {

// Over that at the top clock. It is flat up to a knee, and then rises in a line (Schoonhoven et
// al., "Going green: optimizing GPUs for energy efficiency through model-steered auto-tuning",
// 2022).
double voltage(const Device& device, double clock_mhz) {
  const Rates& rates = device.rates;
  const double top = device.boost_clock_mhz * std::max(rates.clock_ratio, 1.0);
  const double above = std::max(clock_mhz / top - rates.knee_ratio, 0.0) / (1 - rates.knee_ratio);
  return rates.voltage_ratio + (1 - rates.voltage_ratio) * above;
}

}  // namespace

double energy_uj(const Device& device, const Events& events, double time_us, double clock_mhz) {
  const Rates& rates = device.rates;
  const double on_chip = device.sm_count * time_us * clock_mhz * rates.clock_pj +
                         events.warp_instructions * rates.issue_pj +
                         events.lane_operations * rates.lane_pj + events.l1_bytes * rates.l1_pj +
                         events.l2_bytes * rates.l2_pj;
  const double volts = voltage(device, clock_mhz);
  return rates.idle_w * time_us +
         1e-6 * (on_chip * volts * volts + events.dram_bytes * rates.dram_pj);
}

}  // namespace lanewise::model
