#include "report/devices.hpp"

#include <fmt/core.h>

#include "report/document.hpp"

namespace lanewise::report {

std::string devices_text(std::span<const model::Device> devices, const Terminal& terminal) {
  Table table({{"--gpu"},
               {"product"},
               {"CC", kRight},
               {"SMs", kRight},
               {"boost MHz", kRight},
               {"GiB", kRight},
               {"GB/s", kRight},
               {"L2 MiB", kRight}});
  for (const model::Device& device : devices) {
    table.add_row(
        {printable(device.name) + (device.name == model::kDefaultDevice ? " (default)" : ""),
         printable(device.product), fmt::format("{}.{}", device.major(), device.minor()),
         std::to_string(device.sm_count), std::to_string(device.boost_clock_mhz),
         fmt::format("{:g}", device.memory_bytes / 0x1p30),
         fmt::format("{:.0f}", device.memory_bytes_per_second() / 1e9),
         fmt::format("{:g}", device.l2_bytes / 0x1p20)});
  }
  return table.render(terminal);
}

Json devices_document(std::span<const model::Device> devices) {
  const auto entry = [](const model::Device& device) {
    return Json::object({
        {"name", device.name},
        {"product", device.product},
        {"architecture", device.architecture},
        {"sm_count", device.sm_count},
        {"base_clock_mhz", device.base_clock_mhz},
        {"boost_clock_mhz", device.boost_clock_mhz},
        {"memory_bytes", device.memory_bytes},
        {"memory_bytes_per_second", device.memory_bytes_per_second()},
        {"l2_bytes", device.l2_bytes},
        {"threads_per_sm", device.max_threads_per_sm},
        {"blocks_per_sm", device.max_blocks_per_sm},
        {"registers_per_sm", device.registers_per_sm},
        {"shared_bytes_per_sm", device.shared_bytes_per_sm},
    });
  };
  return new_document({{"devices", array_of(devices, entry)}});
}

}  // namespace lanewise::report
