// The float arithmetic of `atom` and `red`, on bit patterns: the same bits as the instructions.
#pragma once

#include <cstdint>

namespace lanewise::engine::atomic_arithmetic {

std::uint32_t add_f32(std::uint32_t a, std::uint32_t b);
std::uint32_t add_ftz_f32(std::uint32_t a, std::uint32_t b);
std::uint64_t add_f64(std::uint64_t a, std::uint64_t b);

std::uint16_t add_f16(std::uint16_t a, std::uint16_t b);
std::uint16_t min_f16(std::uint16_t a, std::uint16_t b);
std::uint16_t max_f16(std::uint16_t a, std::uint16_t b);
std::uint16_t add_bf16(std::uint16_t a, std::uint16_t b);
std::uint16_t min_bf16(std::uint16_t a, std::uint16_t b);
std::uint16_t max_bf16(std::uint16_t a, std::uint16_t b);

}  // namespace lanewise::engine::atomic_arithmetic
