#include "toolchain/tool_cache.hpp"

#include <fmt/core.h>
#include <xxhash.h>
#include <zstd.h>

#include <cstdlib>
#include <memory>

#include "support/error.hpp"
#include "support/file.hpp"

namespace lanewise::toolchain {
namespace {

namespace fs = std::filesystem;

// A program's size and date stand for its version, which nvdisasm takes long to tell.
std::string key_of(const fs::path& program, const std::vector<std::string>& options,
                   std::string_view input) {
  std::string key = fmt::format("{} {} {}", digest(input), fs::file_size(program),
                                fs::last_write_time(program).time_since_epoch().count());
  for (const std::string& option : options) key.append(1, '\0').append(option);
  return key;
}

std::optional<std::string> load(const fs::path& entry) {
  std::string stored;
  try {
    stored = read_file(entry);
  } catch (const InputError&) {
    return std::nullopt;
  }
  const auto size = ZSTD_getFrameContentSize(stored.data(), stored.size());
  if (stored.empty() || size > kMaxFileBytes) return std::nullopt;
  std::string result(size, '\0');
  if (ZSTD_decompress(result.data(), size, stored.data(), stored.size()) != size) {
    return std::nullopt;
  }
  return result;
}

// Whether the entry could be written.
bool store(const fs::path& entry, std::string_view result) {
  const std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> context(ZSTD_createCCtx(),
                                                                     &ZSTD_freeCCtx);
  if (!context) return false;
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_checksumFlag, 1);
  std::string stored(ZSTD_compressBound(result.size()), '\0');
  const std::size_t size =
      ZSTD_compress2(context.get(), stored.data(), stored.size(), result.data(), result.size());
  if (ZSTD_isError(size) != 0) return false;
  std::error_code ignored;
  fs::create_directories(entry.parent_path(), ignored);
  try {
    write_file_atomically(entry, std::string_view(stored).substr(0, size));
  } catch (const InputError&) {
    return false;
  }
  return true;
}

}  // namespace

std::optional<fs::path> cache_directory() {
  if (const char* chosen = std::getenv("LANEWISE_CACHE")) {
    return *chosen == '\0' ? std::nullopt : std::optional<fs::path>(chosen);
  }
  for (const auto& [variable, folder] :
       {std::pair("XDG_CACHE_HOME", "lanewise"), std::pair("HOME", ".cache/lanewise")}) {
    const char* root = std::getenv(variable);
    if (root != nullptr && *root != '\0') return fs::path(root) / folder;
  }
  return std::nullopt;
}

std::string digest(std::string_view bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

std::optional<std::string> find_cached(std::string_view key) {
  const std::optional<fs::path> directory = cache_directory();
  return directory ? load(*directory / (digest(key) + ".zst")) : std::nullopt;
}

void keep_cached(std::string_view key, std::string_view result) {
  if (const auto directory = cache_directory()) store(*directory / (digest(key) + ".zst"), result);
}

std::string cached_result(const fs::path& program, const std::vector<std::string>& options,
                          std::string_view input, const std::function<std::string()>& run) {
  const std::string key = key_of(program, options, input);
  if (std::optional<std::string> result = find_cached(key)) return *std::move(result);
  std::string result = run();
  keep_cached(key, result);
  return result;
}

}  // namespace lanewise::toolchain
