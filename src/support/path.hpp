// Paths as people write them: through symbolic links.
#pragma once

#include <filesystem>

namespace lanewise {

// Without "." and "..", as lexically_normal gives it, but naming the same file: "link/.." is the
// parent of the folder that the link leads to. Other links stay as they are.
std::filesystem::path normal_path(const std::filesystem::path& path);

}  // namespace lanewise
