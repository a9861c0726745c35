// Makes a profile of what a target's processes left in the spool.
#pragma once

#include "profile/profile.hpp"
#include "profile/spool.hpp"

namespace lanewise::profile {

// Fills in the modules and kernels, and what the spool knows of the run. Processes that ran the
// same kernel of the same PTX are summed.
Profile collect(const Spool& spool);

}  // namespace lanewise::profile
