#include "support/path.hpp"

namespace lanewise {

namespace fs = std::filesystem;

fs::path normal_path(const fs::path& path) {
  fs::path result;
  for (const fs::path& part : path) {
    if (part == "..") {
      result = result.lexically_normal();
      if (!result.has_filename()) result = result.parent_path();
      std::error_code error;
      const fs::path real = fs::is_symlink(result, error) ? fs::canonical(result, error) : result;
      if (!error) result = real;
    }
    result /= part;
  }
  return result.lexically_normal();
}

}  // namespace lanewise
