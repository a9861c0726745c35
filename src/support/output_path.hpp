// Refuses an output path before the work that would fill it is done.
#pragma once

#include <filesystem>
#include <vector>

namespace lanewise {

bool is_standard_output(const std::filesystem::path& path);

// The file to write for an output: "-" is /dev/stdout.
std::filesystem::path output_file(const std::filesystem::path& path);

// Throws InputError if write_file_atomically could not write `path`, or if it is one of `others`:
// the command's inputs and its other outputs. An empty path passes, as does one standard output.
void check_output_path(const std::filesystem::path& path,
                       const std::vector<std::filesystem::path>& others = {});

}  // namespace lanewise
