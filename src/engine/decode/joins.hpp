// Where the lanes that split at a branch come together again.
//
// They rejoin at the branch's post-dominator, with two refinements that GPUs make too. Within a
// cycle, edges that leave it do not count, so lanes rejoin by the header at the latest and a
// `break` does not keep the others apart; lanes that leave wait at the cycle's own post-dominator.
// And where an early return pushes the post-dominator to the end of the function, the lanes that
// stay also rejoin where they would without it.
#pragma once

#include <vector>

#include "engine/decode/micro.hpp"

namespace lanewise::engine {

// For each segment, the joins that its exit needs, outermost first.
std::vector<std::vector<SegmentId>> find_joins(const MicroFunction& function, bool is_kernel);

}  // namespace lanewise::engine
