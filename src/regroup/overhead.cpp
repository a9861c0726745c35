#include "regroup/overhead.hpp"

namespace lanewise::regroup {
namespace {

constexpr double kWord = sizeof(std::uint32_t);
constexpr unsigned kDigitBits = 8;  // of a pass of CUB's sort
// These are assumptions. docs/regroup.md compares the result with the model's price for CUB's code.
constexpr double kLaunchUs = 3;
constexpr double kShareOfBandwidth = 0.5;
constexpr double kHostBytesPerUs = 16e3;

double device_us(const model::Device& device, unsigned launches, double words) {
  return launches * kLaunchUs +
         1e6 * words * kWord / (kShareOfBandwidth * device.memory_bytes_per_second());
}

}  // namespace

// Numbering reads a word and writes two, and the histogram reads one. Each pass clears its flags,
// and then moves a key and an item.
double device_sort_us(const model::Device& device, std::uint64_t items, unsigned bits) {
  const unsigned passes = (bits + kDigitBits - 1) / kDigitBits;
  return device_us(device, 3 + 2 * passes, double(items) * (4 + 4 * passes));
}

double device_spread_us(const model::Device& device, std::uint64_t items) {
  return device_us(device, 1, 2.0 * items);
}

double transfer_us(std::uint64_t items, std::size_t columns) {
  return items * kWord * (columns + 1) / kHostBytesPerUs;
}

}  // namespace lanewise::regroup
