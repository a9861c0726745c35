// What each address of a kernel, and of the functions that it calls, may point into.
//
// An address stays inside the objects that it is computed from. docs/analyze.md gives the rules.
#pragma once

#include <compare>
#include <string>
#include <vector>

#include "analysis/dataflow.hpp"

namespace lanewise::analysis {

// A set of state spaces. A cluster's shared memory counts as shared, and parameters as local.
using Memories = std::uint8_t;
inline constexpr Memories kGlobal = 1;
inline constexpr Memories kShared = 2;
inline constexpr Memories kLocal = 4;
inline constexpr Memories kConstant = 8;

// A variable, or else what 64 bits of a kernel's parameter point to.
struct Object {
  std::uint32_t parameter = 0;  // into the kernel's variables
  std::int64_t offset = 0;      // in the parameter
  const ptx::Variable* variable = nullptr;

  auto operator<=>(const Object&) const = default;
};

struct Targets {
  Memories memories = 0;
  bool any_object = false;      // of those memories,
  std::vector<Object> objects;  // or else these, in order

  void add(const Targets& other);
  ptx::Space space() const;  // `generic` unless there is just one
  auto operator<=>(const Targets&) const = default;
};

// "global: in, pair+8", "shared local: any".
std::string to_string(const Targets& targets, const ptx::Function& kernel);

class PointsTo {
 public:
  // Both must outlive this.
  PointsTo(const ptx::Module& module, const CallContexts& contexts);

  // Of an operand of the step, which is an address in `space`.
  Targets of(const CallContext& context, const Step& step, const ptx::Operand& address,
             ptx::Space space) const;

 private:
  struct Pointer;
  class Rules;

  const ptx::Module& module_;
  Memories exposed_ = kGlobal | kConstant;  // those that a generic pointer may be made to
  std::shared_ptr<const Dataflow<Pointer>> pointers_;
};

}  // namespace lanewise::analysis
