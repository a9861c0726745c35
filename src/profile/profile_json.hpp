// A profile as the JSON that its file holds. This is not the document that --json writes, though
// that shares the parts below.
#pragma once

#include "profile/profile.hpp"
#include "support/json.hpp"

namespace lanewise::profile {

Json to_json(const Profile& profile);
Json to_json(const RunInfo& run);
Json to_json(const std::vector<LaunchShape>& shapes);

// Throws JsonError for what is missing or does not fit the PTX, and InputError for faulty PTX.
Profile profile_from(const Json& json);
LaunchShape shape_from(const Json& json);

}  // namespace lanewise::profile
