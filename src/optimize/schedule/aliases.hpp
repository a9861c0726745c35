// Which of a kernel's accesses can touch the same bytes, going by what their addresses derive from.
#pragma once

#include <compare>
#include <cstdint>
#include <set>
#include <vector>

#include "ptx/module.hpp"

namespace lanewise::optimize {

// A variable, or 64 bits of a kernel's parameter.
struct Root {
  enum class Kind : std::uint8_t { parameter, module_variable, variable };

  Kind kind = Kind::parameter;
  std::uint32_t id = 0;     // of the variable, which for a parameter is the kernel's
  std::int64_t offset = 0;  // in a parameter

  auto operator<=>(const Root&) const = default;
};

// What the user has asserted: that no two pointer parameters reach the same bytes.
struct NoAlias {
  bool holds = false;
  std::set<Root> exceptions;  // parameters for which a captured launch does not bear it out
};

class Aliases {
 public:
  // Both must outlive this.
  Aliases(const ptx::Module& module, const ptx::Function& kernel, NoAlias assertion = {});

  // For loads and stores: see is_plain_access.
  bool may_overlap(const ptx::Instruction& first, const ptx::Instruction& second) const;

  // Whether nothing in the kernel can write what this load reads.
  bool reads_constant_data(const ptx::Instruction& load) const;

 private:
  struct Provenance {
    std::set<Root> roots;
    bool is_unknown = false;
    bool is_scaled = false;  // shifted or divided, so that a product may be the pointer again

    bool add(const Provenance& other);
  };

  Provenance of_operand(const ptx::Operand& operand) const;
  Provenance of_result(const ptx::Instruction& instruction) const;
  bool are_apart(const Root& first, const Root& second) const;

  const ptx::Module& module_;
  const ptx::Function& kernel_;
  NoAlias assertion_;
  std::vector<Provenance> registers_;
  std::vector<const ptx::Instruction*> writes_;  // plain stores and atomics
  bool writes_anywhere_ = false;
};

// A load or a store that synchronises nothing.
bool is_plain_access(const ptx::Instruction& instruction);

const ptx::Operand& address_of(const ptx::Instruction& access);

}  // namespace lanewise::optimize
