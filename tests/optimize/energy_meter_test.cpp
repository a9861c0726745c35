#include "optimize/gpu/energy_meter.hpp"

#include <gtest/gtest.h>

#include <cstdlib>

namespace lanewise::optimize {
namespace {

TEST(EnergyMeter, CountsBetweenTwoStepsOfTheCounter) {
  setenv("LANEWISE_NVML", LANEWISE_FAKE_NVML, 1);
  setenv("FAKE_NVML_MILLIJOULES", "5000", 1);
  const EnergyMeter meter("0000:01:00.0");
  ASSERT_EQ(meter.failure(), "");
  // A call takes 3 mJ, which the counter shows after every seventh. The first step is not far off.
  int calls = 5;
  const auto work = [&] {
    if (++calls % 7 == 0)
      setenv("FAKE_NVML_MILLIJOULES", std::to_string(5000 + 3 * calls).c_str(), 1);
  };
  EXPECT_EQ(meter.measure(work, std::chrono::microseconds(100)), 3000);
}

TEST(EnergyMeter, SaysWhyItCannotMeasure) {
  setenv("LANEWISE_NVML", LANEWISE_FAKE_NVML, 1);
  EXPECT_EQ(EnergyMeter("").failure(), "NVML does not find the GPU at  (error 2)");
}

}  // namespace
}  // namespace lanewise::optimize
