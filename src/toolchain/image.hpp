// The PTX in an image that a running program hands to the driver.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "toolchain/loader.hpp"

namespace lanewise::toolchain {

// As load_ptx, for the bytes of a cubin, a fatbin, an object, an archive or an executable.
std::vector<PtxText> ptx_in_container(std::string_view bytes, const std::string& name,
                                      std::uint32_t architecture,
                                      std::vector<std::string>* warnings);

// The image is PTX, a cubin, a fatbin, an object or an archive. Anything else, and device code
// without PTX, is an InputError at `name`.
std::vector<PtxText> image_ptx(std::string_view bytes, std::uint32_t architecture,
                               const std::string& name);

// The same for an image in memory, whose size must be taken from its own headers.
std::vector<PtxText> loaded_image_ptx(const void* image, std::uint32_t architecture,
                                      const std::string& name);

}  // namespace lanewise::toolchain
