// A kernel's printf.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

namespace lanewise::engine {

// Reads 1, 4 or 8 bytes of the calling thread's memory.
using MemoryReader = std::function<std::uint64_t(std::uint64_t address, unsigned bytes)>;

std::string read_string(const MemoryReader& read, std::uint64_t address,
                        std::size_t most = std::string::npos);

// Appends to `text`. Each argument is aligned to its size. Returns what CUDA's printf does: the
// number of arguments, or -1 for a null format.
int format_printf(const MemoryReader& read, std::uint64_t format, std::uint64_t arguments,
                  std::string& text);

}  // namespace lanewise::engine
