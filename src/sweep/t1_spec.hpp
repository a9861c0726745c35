// Reads T1, the JSON format in which Kernel Tuner and KTT describe a tuning problem.
#pragma once

#include <string_view>

#include "sweep/spec.hpp"

namespace lanewise::sweep {

// As read_spec. `text` is that of the file at `path`.
Spec parse_t1_spec(std::string_view text, const std::filesystem::path& path,
                   const std::vector<std::string>& definitions);

}  // namespace lanewise::sweep
