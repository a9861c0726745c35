// The part of NVIDIA's device runtime (libcudadevrt) that Lanewise has its own code for.
#pragma once

#include <vector>

#include "toolchain/loader.hpp"

namespace lanewise::cuda {

// Adds a unit with the functions behind the grid's barrier, if `texts` name them. numba-cuda calls
// those, while the toolkit's cooperative groups have the barrier inline.
void add_device_runtime(std::vector<toolchain::PtxText>& texts);

}  // namespace lanewise::cuda
