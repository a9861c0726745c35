// The one store behind all of Lanewise's caches. Threads and processes may use it at the same time.
//
// It lies under $LANEWISE_CACHE, or else lanewise/ in $XDG_CACHE_HOME or ~/.cache, and an empty
// LANEWISE_CACHE turns it off. It is only an aid: a damaged entry is a missing one, and a folder
// that cannot be written costs nothing but time. Past $LANEWISE_CACHE_SIZE, the entries that were
// used least recently go.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace lanewise::toolchain {

bool is_cache_on();

// For this process and those that it starts. Call it before any thread starts.
void turn_cache_off();

// `key` is any text that holds all that the result depends on. Both throw InputError if
// LANEWISE_CACHE_SIZE is not a size.
std::optional<std::string> find_cached(std::string_view key);
void keep_cached(std::string_view key, std::string_view result);

}  // namespace lanewise::toolchain
