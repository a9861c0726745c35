// How fast a GPU is and what it draws: the figures that only predictions need. docs/devices.md
// describes each. One that a device file does not give is zero.
#pragma once

#include <string>

namespace lanewise::model {

struct Rates {
  // Lanes that an SM serves in a cycle.
  double fp32 = 0;
  double integer = 0;
  double integer_multiply = 0;
  double fp16_pairs = 0;
  double fp64 = 0;
  double special = 0;
  double load_store = 0;
  double texture = 0;
  // Multiply-adds of halves that an SM's tensor cores do in a cycle, by the type of the sum.
  double tensor_f16 = 0;
  double tensor_f32 = 0;

  double l1_kib = 0;  // with shared memory
  double l1_bytes_per_cycle = 0;
  double l2_bytes_per_sm_cycle = 0;  // what one SM can draw
  double l2_bytes_per_cycle = 0;     // what all together can
  double l2_usable = 0;              // the share of L2 that holds distinct data
  double dram_efficiency = 0;
  double instruction_cache_kib = 0;

  double shared_cycles = 0;
  double l1_cycles = 0;
  double l2_cycles = 0;
  double dram_cycles = 0;
  double launch_us = 0;

  double overlap = 0;       // the exponent of the soft maximum over an SM's bottlenecks
  double block_cycles = 0;  // from the end of a block to the start of the one that takes its place
  double clock_ratio = 0;   // the clock under load, over the boost clock

  double power_limit_w = 0;
  double idle_w = 0;
  double clock_pj = 0;  // for each SM and cycle. All energies are at the top clock's voltage.
  double issue_pj = 0;  // for a warp instruction
  double lane_pj = 0;   // for each lane of an FP32 or integer instruction
  double l1_pj = 0;     // for a byte
  double l2_pj = 0;
  double dram_pj = 0;
  double knee_ratio = 0;     // the share of the top clock below which the voltage stops falling
  double voltage_ratio = 0;  // that voltage, over the top clock's

  std::string validation;  // the model's measured error on this device; empty if there is none
};

}  // namespace lanewise::model
