// The changes from a baseline, for the terminal, as Markdown and as JSON.
#pragma once

#include <cstddef>
#include <string>

#include "findings/changes.hpp"
#include "report/terminal.hpp"
#include "support/json.hpp"

namespace lanewise::report {

// Kernels that did not change are only counted. `most_lines` is for each kernel.
std::string changes_text(const findings::Changes& changes, const Terminal& terminal,
                         std::size_t most_lines);
std::string changes_markdown(const findings::Changes& changes, std::size_t most_lines);

Json changes_json(const findings::Changes& changes);

}  // namespace lanewise::report
