#include "model/device.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <tuple>

#include "model/device_file.hpp"
#include "model/device_list.hpp"
#include "support/file.hpp"
#include "support/text.hpp"

namespace lanewise::model {
namespace {

constexpr std::size_t kMaxDeviceFileBytes = 1 << 20;

struct BuiltInFile {
  std::string_view name;
  bool is_gpu;  // or else a base that only other files use
  std::string_view text;
};

constexpr auto kBuiltInFiles = std::to_array<BuiltInFile>({
#include "built_in_devices.inc"
});

const BuiltInFile* find_built_in(std::string_view name) {
  const auto* found = std::ranges::find(kBuiltInFiles, lower_case(name), &BuiltInFile::name);
  return found == kBuiltInFiles.end() ? nullptr : found;
}

std::string known_names() {
  std::string names;
  for (const Device& device : known_devices()) names += (names.empty() ? "" : ", ") + device.name;
  return names;
}

Device read_base(std::string_view name, const Location& where) {
  const BuiltInFile* file = find_built_in(name);
  if (file == nullptr) {
    throw InputError(
        where, fmt::format("unknown base '{}'", name),
        fmt::format("use an architecture, such as sm_80, or one of {}", known_names()));
  }
  Device device = parse_device_file(file->text, fmt::format("{}.toml", file->name), read_base);
  device.name = file->name;
  return device;
}

Device read_built_in(const BuiltInFile& file) {
  Device device = read_base(file.name, {});
  check_device(device, device.name);
  return device;
}

Device read_user_file(const std::filesystem::path& path) {
  Device device = parse_device_file(read_text_file(path, kMaxDeviceFileBytes), path, read_base);
  // A built-in GPU's name is never a file's.
  const BuiltInFile* namesake = find_built_in(path.stem().string());
  device.name = path.stem().string() + (namesake != nullptr && namesake->is_gpu ? ".toml" : "");
  if (device.product.empty()) device.product = device.name;
  add_common_rates(read_base("common", {}).rates, device.rates);
  check_device(device, path);
  return device;
}

}  // namespace

const std::vector<Device>& known_devices() {
  static const std::vector<Device> devices = [] {
    std::vector<Device> all;
    for (const BuiltInFile& file : kBuiltInFiles) {
      if (file.is_gpu) all.push_back(read_built_in(file));
    }
    std::ranges::sort(all, {},
                      [](const Device& each) { return std::tie(each.architecture, each.name); });
    return all;
  }();
  return devices;
}

Device find_device(std::string_view name_or_path) {
  if (names_device_file(name_or_path)) return read_user_file(name_or_path);
  const BuiltInFile* file = find_built_in(name_or_path);
  if (file != nullptr && file->is_gpu) return read_built_in(*file);
  throw InputError({}, fmt::format("unknown GPU '{}'", name_or_path),
                   fmt::format("use one of {}, or the path of a device file", known_names()));
}

}  // namespace lanewise::model
