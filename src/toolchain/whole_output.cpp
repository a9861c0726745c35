#include "toolchain/whole_output.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "support/text.hpp"
#include "toolchain/elfutils.hpp"

namespace lanewise::toolchain {
namespace {

constexpr std::uint64_t kInstructionBytes = 16;
constexpr std::uintmax_t kLeastFreeBytes = 4096;

std::string_view first_word(std::string_view text) {
  text = trim(text);
  return text.substr(0, text.find_first_of(" \t"));
}

}  // namespace

// The tools write the two tables last, and libelf counts only what is there.
bool is_whole_elf(std::string_view bytes) {
  const std::shared_ptr<Elf> elf = open_elf(bytes);
  GElf_Ehdr header;
  std::size_t segments = 0;
  std::size_t sections = 0;
  return ELFUTILS(gelf_getehdr)(elf.get(), &header) != nullptr &&
         ELFUTILS(elf_getphdrnum)(elf.get(), &segments) == 0 && segments == header.e_phnum &&
         ELFUTILS(elf_getshdrnum)(elf.get(), &sections) == 0 && sections > 0;
}

// The functions come first, then the files that their lines are in, then the sections.
bool is_whole_ptx(std::string_view text) {
  std::set<std::string_view> awaited_files;
  std::set<std::string_view> files;
  bool has_header = false;
  bool is_open = false;
  bool awaits_names = false;
  std::string_view last;
  for (const std::string_view line : split(text, '\n')) {
    const std::string_view word = first_word(line);
    if (word.empty()) continue;
    last = trim(line);
    const std::string_view rest = last.substr(word.size());
    if (word == ".loc") {
      awaited_files.insert(first_word(rest));
      awaits_names |= rest.find("function_name") != std::string_view::npos;
    }
    if (word == ".file") files.insert(first_word(rest));
    if (word == ".section" && first_word(rest) == ".debug_str") awaits_names = false;
    has_header |= word == ".address_size";
    if (word == ".section" || line == "{") is_open = true;
    if (last.ends_with('}')) is_open = false;
  }
  const bool ends_statement = last.ends_with(';') || last.ends_with('}') ||
                              last.starts_with(".file") || last.starts_with(".address_size") ||
                              last.starts_with("//");
  return has_header && text.ends_with('\n') && ends_statement && !is_open && !awaits_names &&
         std::ranges::includes(files, awaited_files);
}

bool is_whole_listing(std::string_view text, std::uint64_t code_bytes) {
  const std::uint64_t instructions = std::ranges::count_if(
      split(text, '\n'), [](std::string_view line) { return trim(line).starts_with("/*"); });
  return text.ends_with('\n') && instructions * kInstructionBytes >= code_bytes;
}

bool is_disk_full(const std::filesystem::path& folder) {
  std::error_code ignored;
  return std::filesystem::space(folder, ignored).available < kLeastFreeBytes;
}

InputError cut_output_error(const std::string& input, std::string_view tool) {
  return {{input},
          fmt::format("the output of {} is cut short", tool),
          "free some space for temporary files (see TMPDIR), and check `ulimit -f`"};
}

}  // namespace lanewise::toolchain
