// Energy as static power times time, plus a cost for each event.
#pragma once

#include "model/device.hpp"

namespace lanewise::model {

struct Events {
  double warp_instructions = 0;
  double lane_operations = 0;  // in units of an FP32 instruction's energy
  double l1_bytes = 0;
  double l2_bytes = 0;
  double dram_bytes = 0;
};

double energy_uj(const Device& device, const Events& events, double time_us, double clock_mhz);

}  // namespace lanewise::model
