// Reads the TOML form of a device, which docs/devices.md describes.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "model/device.hpp"
#include "support/error.hpp"

namespace lanewise::model {

// Gives the figures that a file's `base` key names, or throws at the place given.
using BaseLookup = std::function<Device(std::string_view name, const Location& where)>;

// The file's figures on top of its base's. Figures that neither gives are zero.
Device parse_device_file(std::string_view text, const std::string& file, const BaseLookup& base);

// Takes from `common` the rates that rates.def marks so, where `rates` lacks them.
void add_common_rates(const Rates& common, Rates& rates);

// An InputError at `file` if a figure is missing, or the figures contradict one another.
void check_device(const Device& device, const std::string& file);

// An InputError if a figure that only predictions need is missing.
void check_rates(const Device& device);

}  // namespace lanewise::model
