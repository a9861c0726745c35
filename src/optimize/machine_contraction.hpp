// Reads off the machine code which sums ptxas contracted. This is the check on the rule of
// analysis/contraction.hpp, and on the passes that rely on it.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "analysis/contraction.hpp"
#include "ptx/module.hpp"

namespace lanewise::optimize {

class Contractions {
 public:
  // The module must outlive this. Throws InputError if ptxas refuses the kernel.
  Contractions(const ptx::Module& module, ptx::FunctionId kernel, std::uint32_t architecture);

  // How many floating sums the machine code shows. ptxas drops some, and merges others.
  std::size_t sums() const { return sums_.size(); }

  // Those of them that ptxas treats otherwise than the rule says.
  std::vector<ptx::Place> departures() const;

  // Whether each sum of a rewrite is treated as it was here. Instructions are known by
  // their line of PTX, which they keep through every pass.
  bool agrees_with(const Contractions& rewritten) const;

  // The first unrounded sum, in any function, that a copy of the kernel rounds otherwise, whether
  // the copy leaves it unrounded or writes it out. No two instructions here may share a line.
  std::optional<ptx::Place> first_changed_in(const Contractions& copy) const;

  // Whether both have as many floating adds, and as many FMAs.
  bool adds_like(const Contractions& other) const { return additions_ == other.additions_; }

 private:
  // What the copies of an instruction became.
  struct Forms {
    bool fused = false;
    bool separate = false;

    bool operator==(const Forms&) const = default;
  };

  std::map<ptx::Place, analysis::Contraction> expected() const;
  bool chose_other(const analysis::Contraction& expected) const;
  std::map<std::uint32_t, bool> fused_by_line() const;
  std::set<std::uint32_t> lines_that_chose_other() const;

  const ptx::Module& module_;
  ptx::FunctionId kernel_;
  std::map<ptx::Place, Forms> sums_;
  std::set<std::uint32_t> fma_lines_;       // of fma instructions that stayed so
  std::set<ptx::Place> products_;           // that are still multiplied by themselves
  std::array<std::size_t, 2> additions_{};  // separate, and fused
};

}  // namespace lanewise::optimize
