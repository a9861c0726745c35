// A cubin's DWARF line tables. ptxas -lineinfo writes two: .debug_line ties machine code to the
// source, and .nv_debug_line_sass ties it to the PTX that the cubin carries.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "ptx/module.hpp"
#include "toolchain/elf.hpp"

namespace lanewise::toolchain {

inline constexpr std::string_view kSourceLinesSection = ".debug_line";
inline constexpr std::string_view kPtxLinesSection = ".nv_debug_line_sass";
inline constexpr std::uint32_t kNoRow = ~std::uint32_t{0};

class LineTable {
 public:
  // The code from `offset` in a section, up to the next row's, comes from this line.
  struct Row {
    std::uint32_t section = 0;
    std::uint64_t offset = 0;
    std::uint32_t file = 0;             // into files()
    std::uint32_t line = 0;             // 0 where a run of code ends
    std::uint32_t inlined_at = kNoRow;  // an earlier row: the call that this was inlined at
  };

  // Empty if the cubin has no such section. Damage is an InputError.
  LineTable(const ElfFile& cubin, std::string_view section_name);

  // The first is the empty name, for a table that lists no files.
  const std::vector<std::string>& files() const { return files_; }
  const std::vector<Row>& rows() const { return rows_; }

  // The innermost row in force at a place, or kNoRow.
  std::uint32_t find(std::uint32_t section, std::uint64_t offset) const;

  // Adds the files and the distinct places of this table to those lists, and returns each row's.
  std::vector<std::uint32_t> add_origins(std::vector<std::string>& files,
                                         std::vector<ptx::Origin>& origins) const;

 private:
  std::vector<std::string> files_{""};
  std::vector<Row> rows_;
  std::vector<std::uint32_t> by_place_;
};

}  // namespace lanewise::toolchain
