// Decides which line each of a kernel's instructions is charged to.
//
// An instruction has exactly one line, so lines add up to their kernel. It is the innermost line in
// the user's own code: the call of __shfl_sync or of a Thrust function, and not the header that it
// came from. Code with no line of the user's keeps its own, and code with no line information gets
// its line in the PTX.
#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "profile/profile.hpp"

namespace lanewise::profile {

struct Place {
  Location line;
  std::vector<Location> callers;  // the call sites that `line` was inlined through, outermost last
  Location inlined;               // the library's innermost line, if the code came from one
  bool library = false;           // `line` is not the user's
  bool in_ptx = false;            // `line` is a line of PTX
};

class Attribution {
 public:
  Attribution(const Profile& profile, const KernelProfile& kernel);

  // `function` is an index into KernelProfile::functions.
  const Place& at(std::size_t function, ptx::BlockId block, std::uint32_t index) const {
    return places_[functions_[function][block][index]];
  }

 private:
  using Blocks = std::vector<std::vector<std::uint32_t>>;  // into places_, for each instruction

  Blocks place_function(const ptx::Function& function);
  std::uint32_t place_of_origin(std::uint32_t origin);
  bool charge_to_only_caller(const KernelProfile& kernel, std::size_t callee);

  const Profile& profile_;
  const ptx::Module& module_;
  std::vector<Place> places_;
  std::map<std::uint32_t, std::uint32_t> origin_places_;
  std::vector<Blocks> functions_;
};

}  // namespace lanewise::profile
