// Tells whether a compilation would give what it gave before, from the files that it read then.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "toolchain/compiler.hpp"

namespace lanewise::target {

// A program's path, size and date, which stand for its version.
std::string identity_of(const std::filesystem::path& program);

// The compilers, the source's path, the options, and the environment that compilers read.
std::string compilation_key(const std::filesystem::path& source,
                            const toolchain::CompileOptions& options);

// Whether the flags are known to name no input that the list of included files leaves out.
bool are_self_contained(const std::vector<std::string>& flags);

// The inputs' contents, and which of their names exist in the user's folders, where a new header
// could hide one of them.
std::string fingerprint(const std::vector<std::string>& inputs,
                        const std::vector<std::string>& flags);

// No later than the stamp of any file that is written from now on.
std::filesystem::file_time_type file_clock_now();

// Whether none has changed since `started`, so that the compiler read what they hold now.
bool are_settled(const std::vector<std::string>& inputs, std::filesystem::file_time_type started);

// False for code that asks the time, or looks at files without including them.
bool are_repeatable(const std::vector<std::string>& inputs);

}  // namespace lanewise::target
