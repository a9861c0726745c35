// What `lanewise regroup` found, for a terminal and as JSON.
#pragma once

#include <filesystem>
#include <span>
#include <string>

#include "regroup/study.hpp"
#include "report/terminal.hpp"
#include "support/json.hpp"

namespace lanewise::report {

// `files` were written into `folder`.
std::string regroup_report(const regroup::Study& study, const std::filesystem::path& folder,
                           std::span<const std::string> files, const Terminal& terminal);

Json regroup_document(const regroup::Study& study, std::span<const std::string> files);

}  // namespace lanewise::report
