#include "toolchain/line_table.hpp"

#include <algorithm>
#include <numeric>
#include <tuple>

namespace lanewise::toolchain {
namespace {

// Opcodes of DWARF's line programs, which ptxas writes in version 2.
enum Standard : std::uint8_t {
  kExtended = 0,
  kCopy = 1,
  kAdvanceAddress = 2,
  kAdvanceLine = 3,
  kSetFile = 4,
  kConstantAdvance = 8,
  kFixedAdvance = 9,
};
enum Extended : std::uint8_t {
  kEndSequence = 1,
  kSetAddress = 2,
  kInlinedCall = 0x90,  // NVIDIA's: the call's row in this sequence, from 1, and the callee's name
};

constexpr std::size_t kMaxPathBytes = 4096;

class Cursor {
 public:
  Cursor(Bytes bytes, std::uint64_t offset) : bytes_(bytes), offset_(offset) {}

  std::uint64_t offset() const { return offset_; }
  bool at_end() const { return offset_ >= bytes_.size(); }
  void seek(std::uint64_t offset) { offset_ = offset; }
  // The offset that lies `count` bytes on.
  std::uint64_t ahead(std::uint64_t count) const {
    return offset_ + bytes_.slice(offset_, count, kWhat).size();
  }
  [[noreturn]] void fail() const { bytes_.fail("a line table is malformed"); }

  template <typename T>
  T next() {
    offset_ += sizeof(T);
    return bytes_.read<T>(offset_ - sizeof(T), kWhat);
  }

  std::string_view next_path() {
    const std::string_view text = bytes_.string(offset_, kWhat);
    if (text.size() > kMaxPathBytes) fail();
    offset_ += text.size() + 1;
    return text;
  }

  // LEB128. A signed number comes back in two's complement.
  std::uint64_t next_number(bool is_signed = false) {
    std::uint64_t value = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
      const auto byte = next<std::uint8_t>();
      value |= std::uint64_t{byte & 0x7FU} << shift;
      if ((byte & 0x80) != 0) continue;
      if (is_signed && (byte & 0x40) != 0 && shift < 57) value |= ~std::uint64_t{0} << (shift + 7);
      return value;
    }
    fail();
  }

 private:
  static constexpr std::string_view kWhat = "a line table";
  Bytes bytes_;
  std::uint64_t offset_;
};

// Runs the line program of one compilation unit.
class LineProgram {
 public:
  LineProgram(Cursor cursor, const std::map<std::uint64_t, ElfPlace>& relocations,
              std::vector<std::string>& files, std::vector<LineTable::Row>& rows)
      : cursor_(cursor), relocations_(relocations), files_(files), rows_(rows) {}

  void run() {
    read_header();
    start_sequence();
    while (!cursor_.at_end()) step(cursor_.next<std::uint8_t>());
  }

 private:
  void read_header() {
    const auto version = cursor_.next<std::uint16_t>();
    if (version < 2 || version > 4) cursor_.fail();
    const std::uint64_t program = cursor_.ahead(cursor_.next<std::uint32_t>());
    address_unit_ = cursor_.next<std::uint8_t>();
    cursor_.seek(cursor_.ahead(version == 4 ? 2 : 1));
    line_base_ = static_cast<std::uint32_t>(int{cursor_.next<std::int8_t>()});
    line_range_ = cursor_.next<std::uint8_t>();
    argument_counts_.resize(cursor_.next<std::uint8_t>());
    if (line_range_ == 0 || argument_counts_.empty()) cursor_.fail();
    for (std::size_t opcode = 1; opcode < argument_counts_.size(); ++opcode) {
      argument_counts_[opcode] = cursor_.next<std::uint8_t>();
    }
    read_files();
    cursor_.seek(program);
  }

  void read_files() {
    std::vector<std::string_view> directories{""};
    for (std::string_view path; !(path = cursor_.next_path()).empty();) directories.push_back(path);
    first_file_ = files_.size();
    for (std::string_view name; !(name = cursor_.next_path()).empty();) {
      const std::uint64_t directory = cursor_.next_number();
      cursor_.next_number();  // time
      cursor_.next_number();  // size
      if (directory >= directories.size()) cursor_.fail();
      const bool whole = directory == 0 || name.starts_with('/');
      files_.push_back((whole ? "" : std::string(directories[directory]) + "/").append(name));
    }
  }

  void start_sequence() {
    state_ = {.line = 1};
    set_file(1);
    first_row_ = rows_.size();
  }

  void set_file(std::uint64_t number) {
    const bool listed = number >= 1 && number <= files_.size() - first_file_;
    state_.file = listed ? first_file_ + number - 1 : 0;
  }

  // The linker leaves the rows of a function that it dropped, without their relocation.
  void emit() {
    if (state_.section != 0) rows_.push_back(state_);
  }

  void step(std::uint8_t opcode) {
    const std::size_t first_special = argument_counts_.size();
    if (opcode >= first_special) {
      state_.offset += (opcode - first_special) / line_range_ * address_unit_;
      state_.line += line_base_ + (opcode - first_special) % line_range_;
      emit();
      return;
    }
    switch (opcode) {
      case kExtended: step_extended(); break;
      case kCopy: emit(); break;
      case kAdvanceAddress: state_.offset += cursor_.next_number() * address_unit_; break;
      case kAdvanceLine: state_.line += cursor_.next_number(true); break;
      case kSetFile: set_file(cursor_.next_number()); break;
      case kConstantAdvance:
        state_.offset += (255 - first_special) / line_range_ * address_unit_;
        break;
      case kFixedAdvance: state_.offset += cursor_.next<std::uint16_t>(); break;
      default:
        for (unsigned left = argument_counts_[opcode]; left > 0; --left) cursor_.next_number();
    }
  }

  void step_extended() {
    const std::uint64_t length = cursor_.next_number();
    if (length == 0) return;
    const std::uint64_t end = cursor_.ahead(length);
    const auto opcode = cursor_.next<std::uint8_t>();
    if (opcode == kEndSequence) {
      state_.line = 0;
      emit();
      start_sequence();
    } else if (opcode == kSetAddress) {
      const auto found = relocations_.find(cursor_.offset());
      const ElfPlace place = found == relocations_.end() ? ElfPlace{} : found->second;
      state_.section = place.section;
      state_.offset = place.offset;
    } else if (opcode == kInlinedCall) {
      const std::uint64_t row = cursor_.next_number();
      const bool exists = row >= 1 && row <= rows_.size() - first_row_;
      state_.inlined_at = exists ? first_row_ + row - 1 : kNoRow;
    }
    cursor_.seek(end);
  }

  Cursor cursor_;
  const std::map<std::uint64_t, ElfPlace>& relocations_;
  std::vector<std::string>& files_;
  std::vector<LineTable::Row>& rows_;

  std::uint32_t address_unit_ = 1;
  std::uint32_t line_base_ = 0;
  std::uint32_t line_range_ = 1;
  std::vector<std::uint8_t> argument_counts_;  // of each standard opcode
  std::size_t first_file_ = 0;
  std::size_t first_row_ = 0;
  LineTable::Row state_;
};

}  // namespace

LineTable::LineTable(const ElfFile& cubin, std::string_view section_name) {
  const ElfSection* section = cubin.find_section(section_name);
  if (section == nullptr) return;
  const Bytes bytes = cubin.contents(*section);
  const std::map<std::uint64_t, ElfPlace> relocations = cubin.relocations(*section);
  for (Cursor cursor(bytes, 0); !cursor.at_end();) {
    const std::uint64_t end = cursor.ahead(cursor.next<std::uint32_t>());
    const Cursor unit(bytes.slice(0, end, "a line table"), cursor.offset());
    if (!unit.at_end()) LineProgram(unit, relocations, files_, rows_).run();
    cursor.seek(end);
  }

  // Of the rows at one place, the end of the code before it comes first and the innermost last.
  by_place_.resize(rows_.size());
  std::iota(by_place_.begin(), by_place_.end(), 0U);
  std::ranges::sort(by_place_, {}, [&](std::uint32_t index) {
    const Row& row = rows_[index];
    return std::tuple(row.section, row.offset, row.line != 0, index);
  });
}

std::uint32_t LineTable::find(std::uint32_t section, std::uint64_t offset) const {
  const auto after = std::ranges::upper_bound(
      by_place_, std::pair(section, offset), {},
      [&](std::uint32_t index) { return std::pair(rows_[index].section, rows_[index].offset); });
  if (after == by_place_.begin()) return kNoRow;
  const std::uint32_t index = *std::prev(after);
  return rows_[index].section == section && rows_[index].line != 0 ? index : kNoRow;
}

std::vector<std::uint32_t> LineTable::add_origins(std::vector<std::string>& files,
                                                  std::vector<ptx::Origin>& origins) const {
  const auto first_file = static_cast<std::uint32_t>(files.size());
  files.insert(files.end(), files_.begin(), files_.end());
  std::map<std::tuple<std::uint32_t, std::uint32_t, std::uint32_t>, std::uint32_t> known;
  std::vector<std::uint32_t> of_row;
  for (const Row& row : rows_) {
    const std::uint32_t call = row.inlined_at == kNoRow ? ptx::kNone : of_row[row.inlined_at];
    const auto [entry, added] = known.emplace(std::tuple(row.file, row.line, call), origins.size());
    if (added) origins.push_back({first_file + row.file, row.line, 0, call});
    of_row.push_back(entry->second);
  }
  return of_row;
}

}  // namespace lanewise::toolchain
