// Fuses many branches for the price of a few analyses of the kernel.
//
// An analysis holds for every branch whose arms have not changed since. So each round analyses the
// kernel once and fuses all such branches, and the rounds are as many as branches nest deep.
#pragma once

#include <span>
#include <variant>
#include <vector>

#include "optimize/fuse/meld.hpp"
#include "ptx/costs.hpp"

namespace lanewise::optimize {

using Step = std::variant<Melding, Refusal>;

// One step for each of `heads`, in which inner branches come first. A refusal leaves its branch as
// it was. `select` is the price of one, in integer instructions.
std::vector<Step> fuse_branches(Flow& flow, std::span<const BlockId> heads, const ptx::Costs& costs,
                                double select);

}  // namespace lanewise::optimize
