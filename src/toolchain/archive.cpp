#include "toolchain/archive.hpp"

#include <ar.h>

#include <cstdlib>

#include "support/error.hpp"
#include "toolchain/bytes.hpp"
#include "toolchain/elfutils.hpp"

namespace lanewise::toolchain {
namespace {

constexpr std::string_view kThinMagic = "!<thin>\n";

}  // namespace

bool is_archive(std::string_view bytes) {
  return bytes.starts_with(ARMAG) || bytes.starts_with(kThinMagic);
}

std::vector<ArchiveMember> read_archive(std::string_view bytes, const std::string& name) {
  if (bytes.starts_with(kThinMagic)) {
    throw InputError({name}, "a thin archive only names its members",
                     "give the object files themselves");
  }
  const Bytes archive(bytes, name);
  const std::shared_ptr<Elf> reader = open_elf(bytes);
  std::vector<ArchiveMember> members;
  for (std::uint64_t at = SARMAG; at < archive.size();) {
    const std::shared_ptr<Elf> member(ELFUTILS(elf_begin)(-1, ELF_C_READ_MMAP, reader.get()),
                                      ELFUTILS(elf_end));
    const Elf_Arhdr* header = ELFUTILS(elf_getarhdr)(member.get());
    if (header == nullptr) archive.fail("a member's header is malformed");
    // libelf shortens a member that is cut off, and does not say so.
    const std::string stated(bytes.substr(at + offsetof(ar_hdr, ar_size), sizeof(ar_hdr::ar_size)));
    if (std::strtoll(stated.c_str(), nullptr, 10) != header->ar_size) {
      archive.fail("a member is out of bounds");
    }
    at += sizeof(ar_hdr);
    const bool is_index = header->ar_name[0] == '/';  // of symbols or of long names
    if (!is_index) members.push_back({header->ar_name, bytes.substr(at, header->ar_size)});
    at += header->ar_size + header->ar_size % 2;
    if (ELFUTILS(elf_next)(member.get()) == ELF_C_NULL && at < archive.size()) {
      archive.fail("a member's header is malformed");
    }
  }
  return members;
}

}  // namespace lanewise::toolchain
