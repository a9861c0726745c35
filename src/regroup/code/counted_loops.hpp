// Lets a loop that only counts jump to its last iteration, so that a slice takes a few steps where
// its kernel takes thousands.
#pragma once

#include "transform/flow.hpp"

namespace lanewise::regroup {

// Puts code on the back edge of a loop of one block that does the work of all further iterations
// but the last. Every value that is carried round must grow by a constant, and the test must
// compare one of those with a fixed bound.
void shorten_counted_loops(transform::Flow& flow);

}  // namespace lanewise::regroup
