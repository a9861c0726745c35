#include "toolchain/image.hpp"

#include <elf.h>

#include <algorithm>
#include <cstring>

#include "support/error.hpp"
#include "support/file.hpp"
#include "toolchain/archive.hpp"
#include "toolchain/container.hpp"
#include "toolchain/elf.hpp"

namespace lanewise::toolchain {
namespace {

constexpr std::size_t kMagicBytes = 4;
constexpr std::string_view kWrapperStart = "\xB1\x43\x62\x46";

// To the end of its section table or of its last section, whichever comes later. This is by hand
// because libelf must be told the size.
std::uint64_t size_of_elf(const char* image) {
  Elf64_Ehdr header;
  std::memcpy(&header, image, sizeof header);
  if (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_shoff > kMaxImageBytes) {
    return sizeof header;  // ElfFile says what is wrong with it
  }
  std::uint64_t end =
      std::max<std::uint64_t>(sizeof header, header.e_shoff + header.e_shnum * sizeof(Elf64_Shdr));
  for (std::size_t index = 0; index < header.e_shnum; ++index) {
    Elf64_Shdr section;
    std::memcpy(&section, image + header.e_shoff + index * sizeof section, sizeof section);
    // NVIDIA's own types of section include some that take no room in the file.
    const bool is_stored = section.sh_type != SHT_NOBITS && section.sh_type < SHT_LOPROC;
    if (is_stored && section.sh_offset <= kMaxImageBytes && section.sh_size <= kMaxImageBytes) {
      end = std::max(end, section.sh_offset + section.sh_size);
    }
  }
  return end;
}

}  // namespace

std::vector<PtxText> image_ptx(std::string_view bytes, std::uint32_t architecture,
                               const std::string& name) {
  // Clients link libcudadevrt.a in, and its code is passed over.
  if (is_archive(bytes) && find_units(bytes, name).empty()) return {};
  if (is_container(bytes)) {
    std::vector<std::string> without_ptx;
    std::vector<PtxText> texts = ptx_in_container(bytes, name, architecture, &without_ptx);
    if (!without_ptx.empty()) throw no_ptx_error(name, architecture);
    return texts;
  }
  std::string text = normalize_text(std::string(bytes));
  if (text.find(".version") == std::string::npos) {
    throw InputError({name}, "the image is not PTX, a cubin or a fatbin",
                     "compile CUDA source first, and without link-time optimisation (-dlto)");
  }
  return {{name, std::move(text)}};
}

std::vector<PtxText> loaded_image_ptx(const void* image, std::uint32_t architecture,
                                      const std::string& name) {
  const char* const start = static_cast<const char*>(image);
  const std::string_view magic(start, strnlen(start, kMagicBytes));
  if (is_fatbin(magic) || magic == kWrapperStart) return registered_ptx(image, architecture, name);
  return image_ptx(is_elf(magic) ? std::string_view(start, size_of_elf(start)) : start,
                   architecture, name);
}

}  // namespace lanewise::toolchain
