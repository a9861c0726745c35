// NumPy's .npy files of plain numbers, format versions 1 to 3.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "target/element.hpp"

namespace lanewise::target {

struct NpyArray {
  const ElementType* type = nullptr;
  std::vector<std::uint64_t> shape;
  std::string bytes;  // little-endian, the last index varying fastest

  std::uint64_t count() const { return bytes.size() / type->bytes; }
};

// Big-endian and Fortran-ordered files are converted. Throws InputError at `name`.
NpyArray parse_npy(std::string bytes, const std::string& name);
NpyArray read_npy(const std::filesystem::path& path);

std::string npy_file(const ElementType& type, const std::vector<std::uint64_t>& shape,
                     std::string_view bytes);

}  // namespace lanewise::target
