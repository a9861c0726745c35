// Puts a kernel, with the functions that it calls directly, into the common form.
#pragma once

#include <span>

#include "engine/counters.hpp"
#include "ptx/module.hpp"
#include "sass/listing.hpp"
#include "similarity/flow_graph.hpp"

namespace lanewise::similarity {

// `counts` are a profile's, or none. An instruction that does not verify is an InputError.
FlowGraph lift(const ptx::Module& module, ptx::FunctionId kernel,
               std::span<const engine::FunctionCounts> counts = {});

FlowGraph lift(const sass::Listing& listing, const sass::Section& section);

// One instruction's operations, added to `block`. New registers are counted in `code`.
void lift_instruction(const ptx::Function& function, const ptx::Instruction& instruction,
                      Register first_register, FlowGraph& code, FlowBlock& block);
void lift_instruction(const sass::Kernel& kernel, const sass::Instruction& instruction,
                      FlowGraph& code, FlowBlock& block);

// Adds an operation that only fetches or sums an operand, and returns the register of its result.
Register add_operand(Operation operation, FlowGraph& code, FlowBlock& block);

// Gives a comparison the one form that it shares with its negation and its mirror image: equality,
// or "less" with the operands in order. `relation` is "lt", "GEU" or the like.
void set_relation(Operation& comparison, std::string_view relation);

}  // namespace lanewise::similarity
