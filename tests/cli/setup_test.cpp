// `lanewise devices` and `lanewise doctor`.
#include "cli/lanewise_runner.hpp"

namespace lanewise::cli {
namespace {

using testing::AllOf;
using testing::HasSubstr;

using SetupCommands = LanewiseTest;

TEST_F(SetupCommands, ListKnownDevicesAndTheUsersOwn) {
  EXPECT_THAT(lanewise({"devices"}).output, AllOf(HasSubstr("a100 (default)"), HasSubstr("h100")));
  write("half.toml", "schema = 1\nbase = 'a100'\n[chip]\nsm_count = 54\n");
  const Json document = json_of({"devices", "--gpu", "t4,half.toml"});
  EXPECT_EQ(document.at("devices").at(0).at("architecture").count(), 75U);
  EXPECT_EQ(document.at("devices").at(1).at("sm_count").count(), 54U);
  EXPECT_EQ(lanewise({"devices", "--gpu", "v100"}).status, 2);
}

TEST_F(SetupCommands, DoctorRunsAKernelOrSaysWhatIsMissing) {
  const ProcessResult healthy = lanewise({"doctor"});
  EXPECT_EQ(healthy.status, 0) << healthy.output;
  EXPECT_THAT(healthy.output, HasSubstr("right answer"));

  environment["LANEWISE_NVCC"] = folder / "absent";
  const ProcessResult broken = lanewise({"doctor"});
  EXPECT_EQ(broken.status, 1);
  EXPECT_THAT(broken.output, AllOf(HasSubstr("FAILED  nvcc"), HasSubstr("fix: ")));
}

}  // namespace
}  // namespace lanewise::cli
