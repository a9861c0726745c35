// The alias analysis: whether two of a kernel's accesses can touch the same bytes.
//
// They cannot if they point into different objects (points_to.hpp), if one reads data that nothing
// writes, or if their addresses are a constant apart (numbering.hpp) and that is far enough.
#pragma once

#include <optional>
#include <set>
#include <span>

#include "analysis/numbering.hpp"
#include "analysis/points_to.hpp"

namespace lanewise::analysis {

// What the user has asserted: that no two pointer parameters reach the same bytes.
struct NoAlias {
  bool holds = false;
  std::set<Object> exceptions;  // parameters for which a captured launch does not bear it out
};

// What a load, a store or an atomic touches: see ptx::sole_address.
struct Footprint {
  Targets targets;
  ptx::Space space = ptx::Space::generic;  // as written
  unsigned bytes = 0;
  bool is_read_only = false;
  Term address;
  std::optional<std::int64_t> stride;  // if the address is uniform but for this many times %tid.x
};

// Who makes two accesses. All but the first need both addresses' inputs to be from one execution of
// the nodes up to Term::newest.
enum class Between : std::uint8_t {
  any_threads,  // at any times
  one_thread,
  lanes,    // two of one warp
  columns,  // two of one warp that differ in %tid.x
};

// It refers to the variables of the module and the kernel. Safe to query from several threads.
class Aliases {
 public:
  // Both throw InputError for what ModuleSsa refuses. The second takes a rewrite of a kernel, which
  // need not be in the module, and finds no strides.
  Aliases(ModuleSsa& module, ptx::FunctionId kernel, NoAlias assertion = {});
  Aliases(const ptx::Module& module, const ptx::Function& kernel, NoAlias assertion = {});

  // Of an instruction of the kernel itself. Null if it has no sole address, or cannot be reached.
  const Footprint* at(ptx::BlockId block, std::uint32_t instruction) const;

  // The same for straight code, into which the kernel's instructions have been moved without
  // changing their addresses. These compare with each other, and not with those of `at`.
  std::vector<std::optional<Footprint>> of_moved(std::span<const ptx::Instruction> code) const;

  // False if they cannot, or if one is read-only.
  bool may_overlap(const Footprint& first, const Footprint& second, Between threads) const;

  // Whether no thread of the kernel can write what this load of the kernel's reads.
  bool is_never_written(ptx::BlockId block, std::uint32_t instruction) const;

 private:
  void find_footprints(const CallContext& kernel, const PointsTo& points_to);
  bool are_apart(const Object& first, const Object& second) const;
  bool may_meet(const Targets& first, const Targets& second) const;

  const ptx::Function& kernel_;
  NoAlias assertion_;
  std::map<std::pair<ptx::BlockId, std::uint32_t>, Footprint> footprints_;
  // Of all the accesses that name one register or variable, in one space.
  std::map<std::tuple<ptx::Operand::Kind, std::uint32_t, ptx::Space>, Targets> by_operand_;
  std::set<Targets> written_;
};

}  // namespace lanewise::analysis
