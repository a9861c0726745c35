// The members of a static library, in the format of GNU ar.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace lanewise::toolchain {

struct ArchiveMember {
  std::string name;
  std::string_view bytes;
};

bool is_archive(std::string_view bytes);

// The members' bytes point into `bytes`. Damage is an InputError at `name`.
std::vector<ArchiveMember> read_archive(std::string_view bytes, const std::string& name);

}  // namespace lanewise::toolchain
