// What it costs to make a table for a new input.
#pragma once

#include <cstdint>

#include "model/device.hpp"

namespace lanewise::regroup {

struct Overhead {
  double slice_us = 0;   // predicted
  double device_us = 0;  // estimated: the sort, or the copies to and from the host
  double host_us = 0;    // processor time, measured on this machine

  double total_us() const { return slice_us + device_us + host_us; }
};

// What Regrouper::prepare does after the slice: it numbers the items, and sorts them with CUB.
double device_sort_us(const model::Device& device, std::uint64_t items, unsigned bits);

// The pass that spreads the sorted warps.
double device_spread_us(const model::Device& device, std::uint64_t items);

// Block vectors to the host, and a table back.
double transfer_us(std::uint64_t items, std::size_t columns);

}  // namespace lanewise::regroup
