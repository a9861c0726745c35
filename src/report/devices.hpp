// Views of the GPUs that Lanewise knows.
#pragma once

#include <span>
#include <string>

#include "model/device.hpp"
#include "report/terminal.hpp"
#include "support/json.hpp"

namespace lanewise::report {

std::string devices_text(std::span<const model::Device> devices, const Terminal& terminal);

Json devices_document(std::span<const model::Device> devices);

}  // namespace lanewise::report
