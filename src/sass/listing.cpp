#include "sass/listing.hpp"

#include <unordered_map>

#include "toolchain/elf.hpp"
#include "toolchain/line_table.hpp"

namespace lanewise::sass {
namespace {

using toolchain::ElfFile;
using toolchain::ElfSection;

constexpr std::uint32_t kReservedSharedBytes = 1024;  // inside the section, from sm_90 on

// Attributes whose value is a symbol and then 32 bits.
enum class Attribute : std::uint8_t {
  parameter_bank = 0x0A,  // the offset and the size, in 16 bits each
  frame_bytes = 0x11,
  least_stack_bytes = 0x12,
  registers = 0x2F,
};

// A .nv.info section is a list of attributes: a format, a kind, and 16 bits that are the value or,
// for one format, the size of the value that follows. Returns the largest of a kind, or 0.
std::uint32_t largest_attribute(const ElfFile& cubin, const ElfSection* section, Attribute kind) {
  constexpr std::uint8_t kSizedFormat = 4;
  constexpr std::uint32_t kUnbounded = ~std::uint32_t{0};
  constexpr std::string_view kWhat = "a kernel's attribute";
  if (section == nullptr) return 0;
  const toolchain::Bytes info = cubin.contents(*section);
  std::uint32_t largest = 0;
  for (std::uint64_t at = 0; at < info.size(); at += 4) {
    if (info.read<std::uint8_t>(at, kWhat) != kSizedFormat) continue;
    if (info.read<Attribute>(at + 1, kWhat) == kind) {
      const auto value = info.read<std::uint32_t>(at + 8, kWhat);
      if (value != kUnbounded) largest = std::max(largest, value);
    }
    at += info.read<std::uint16_t>(at + 2, kWhat);
  }
  return largest;
}

// The control codes are bits 105 to 125 of an instruction.
Control control_at(const toolchain::Bytes& code, std::uint64_t offset) {
  const std::uint64_t bits = code.read<std::uint64_t>(offset + 8, "an instruction") >> 41;
  const auto field = [&](int first, int width) {
    return static_cast<std::uint8_t>(bits >> first & ((1U << width) - 1));
  };
  return {field(0, 4), field(5, 3), field(8, 3), field(11, 6)};
}

// Adds what the cubin says about its code and the listing does not.
void annotate(Listing& listing, const ElfFile& cubin) {
  std::unordered_map<std::string_view, const ElfSection*> by_name;
  for (const ElfSection& section : cubin.sections()) by_name[section.name] = &section;
  const toolchain::LineTable source(cubin, toolchain::kSourceLinesSection);
  const toolchain::LineTable anchors(cubin, toolchain::kPtxLinesSection);
  const std::vector<std::uint32_t> origins = source.add_origins(listing.files, listing.origins);

  for (Section& section : listing.sections) {
    const auto own = [&](const char* prefix) {
      const auto found = by_name.find(prefix + section.name);
      return found == by_name.end() ? nullptr : found->second;
    };
    section.parameter_offset =
        largest_attribute(cubin, own(".nv.info."), Attribute::parameter_bank) & 0xFFFF;
    if (const ElfSection* literals = own(".nv.constant2."))
      section.literals = cubin.contents(*literals).view();
    const ElfSection* text = own(".text.");
    if (text == nullptr) continue;
    const toolchain::Bytes code = cubin.contents(*text);
    const auto index = static_cast<std::uint32_t>(text - cubin.sections().data());
    for (Instruction& instruction : section.instructions) {
      instruction.control = control_at(code, instruction.offset);
      const std::uint32_t anchor = anchors.find(index, instruction.offset);
      const std::uint32_t row = source.find(index, instruction.offset);
      if (anchor != toolchain::kNoRow) instruction.ptx_line = anchors.rows()[anchor].line;
      if (row != toolchain::kNoRow) instruction.origin = origins[row];
    }
  }
}

}  // namespace

Listing disassemble(std::string_view cubin, const std::string& name,
                    const toolchain::KernelChoice& wanted) {
  const ElfFile elf(cubin, name);
  Listing listing = parse_listing(toolchain::run_nvdisasm(cubin, name, wanted), name);
  listing.architecture = elf.cubin_architecture();
  std::erase_if(listing.sections, [&](const Section& section) {
    return section.is_kernel && wanted && !wanted(section.name);
  });
  if (!listing.sections.empty()) annotate(listing, elf);
  return listing;
}

Resources read_resources(std::string_view cubin, const std::string& kernel) {
  const ElfFile elf(cubin, kernel);
  const auto largest = [&](Attribute kind) {
    return largest_attribute(elf, elf.find_section(".nv.info"), kind);
  };
  Resources resources{.registers = largest(Attribute::registers),
                      .stack_bytes = std::max(largest(Attribute::frame_bytes),
                                              largest(Attribute::least_stack_bytes))};
  if (const ElfSection* shared = elf.find_section(".nv.shared." + kernel)) {
    const bool has_reserve = elf.cubin_architecture() >= 90 && shared->size >= kReservedSharedBytes;
    resources.shared_bytes = shared->size - (has_reserve ? kReservedSharedBytes : 0);
  }
  for (const ElfSection& section : elf.sections()) {
    if (!section.name.starts_with(".text.")) continue;
    resources.code_hash =
        31 * resources.code_hash + std::hash<std::string_view>()(elf.contents(section).view());
  }
  resources.code_hash += resources.registers;
  return resources;
}

}  // namespace lanewise::sass
