// The places in which a function keeps values that can be followed from write to read: its
// registers, the carry flag, and the fields of .param variables whose address is never taken.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <tuple>
#include <vector>

#include "ptx/module.hpp"

namespace lanewise::analysis {

// A register's cell is its RegisterId.
using Cell = std::uint32_t;

// One field of a list of arguments, parameters or results.
struct Port {
  std::uint32_t position = 0;  // in the list
  std::int64_t offset = 0;
  std::uint32_t bytes = 0;
  Cell cell = 0;

  // The port through which a value is passed that arrives at this one, or null.
  const Port* source_among(std::span<const Port> sources) const;
};

class Storage {
 public:
  explicit Storage(const ptx::Function& function);

  std::size_t size() const { return widths_.size(); }
  unsigned width(Cell cell) const { return widths_[cell]; }  // in bits, 64 at most

  // The field that element `index` of an ld.param or st.param goes to, or ptx::kNone.
  Cell field(const ptx::Instruction& instruction, unsigned index) const;

  std::vector<Port> ports(std::span<const ptx::Operand> list) const;

  // Append the cells. The guard is read first.
  void reads(const ptx::Instruction& instruction, std::vector<Cell>& cells) const;
  void writes(const ptx::Instruction& instruction, std::vector<Cell>& cells) const;

 private:
  using FieldKey =
      std::tuple<std::uint32_t, std::int64_t, std::uint32_t>;  // variable, offset, bytes

  const ptx::Function& function_;
  std::vector<std::uint8_t> widths_;
  Cell carry_ = ptx::kNone;
  std::map<FieldKey, Cell> fields_;
};

}  // namespace lanewise::analysis
