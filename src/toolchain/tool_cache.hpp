// Keeps what NVIDIA's tools made of an input, and other results that take seconds and would come
// out the same again.
//
// Entries are files under $LANEWISE_CACHE, or else lanewise/ in $XDG_CACHE_HOME or ~/.cache. An
// empty LANEWISE_CACHE turns the cache off. It is only an aid: a damaged entry is made again, and a
// folder that cannot be written is passed over.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace lanewise::toolchain {

std::optional<std::filesystem::path> cache_directory();

// 128 bits in hexadecimal, the same on every machine.
std::string digest(std::string_view bytes);

// `key` is any text that holds all that the result depends on.
std::optional<std::string> find_cached(std::string_view key);
void keep_cached(std::string_view key, std::string_view result);

// The result stored for this program file, these options and this input, or else what `run` gives.
// Threads and processes may call this at the same time.
std::string cached_result(const std::filesystem::path& program,
                          const std::vector<std::string>& options, std::string_view input,
                          const std::function<std::string()>& run);

}  // namespace lanewise::toolchain
