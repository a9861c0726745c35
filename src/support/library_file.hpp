// Tells the user's own source files from those of libraries, so that messages point at the former.
#pragma once

#include <filesystem>

namespace lanewise {

// Whether a file belongs to a CUDA toolkit or to the system.
bool is_library_file(const std::filesystem::path& path);

}  // namespace lanewise
