// Finds NVIDIA's programs.
//
// LANEWISE_NVCC, LANEWISE_PTXAS or LANEWISE_NVDISASM names one outright. Otherwise the search is
// what scripts/setup.sh installed, PATH, $CUDA_HOME/bin, $CUDA_PATH/bin and /usr/local/cuda/bin.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

namespace lanewise::toolchain {

enum class Tool : std::uint8_t { nvcc, ptxas, nvdisasm };

std::string_view name_of(Tool tool);

// A missing tool is an InputError that says how to get it. So is an override that names no program.
std::filesystem::path require_tool(Tool tool);

// What the program at this path says that it is: "13.0.88".
std::string tool_version(const std::filesystem::path& program);

}  // namespace lanewise::toolchain
