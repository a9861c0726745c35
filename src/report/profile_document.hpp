// A profile as the document that --json writes. docs/profile.md lists its keys.
#pragma once

#include "findings/waste.hpp"
#include "profile/profile.hpp"
#include "support/json.hpp"

namespace lanewise::report {

Json profile_document(const profile::Profile& profile, const findings::Assessment& assessment);

}  // namespace lanewise::report
