#include "engine/simd_target.hpp"

#include <hwy/targets.h>

namespace lanewise::engine {

std::vector<SimdTarget> simd_targets() {
  std::vector<SimdTarget> targets;
  for (const std::int64_t target : hwy::SupportedAndGeneratedTargets()) {
    if (target != HWY_SCALAR && target != HWY_EMU128) targets.push_back(SimdTarget{target});
  }
  targets.push_back(SimdTarget::reference);
  return targets;
}

std::string_view name_of(SimdTarget target) {
  return target == SimdTarget::reference ? "scalar"
                                         : hwy::TargetName(static_cast<std::int64_t>(target));
}

}  // namespace lanewise::engine
