#include "cli/lanewise_runner.hpp"

namespace lanewise::cli {
namespace {

using testing::HasSubstr;
using testing::Not;

class Baseline : public LanewiseTest {
 protected:
  // Profiles a kernel whose third instruction is `middle`, from a folder of its own.
  void profile(const std::string& name, const std::string& middle, const std::string& blocks = "20",
               const std::string& kernel = "k", int status = 0) const {
    std::filesystem::create_directory(folder / name);
    write(name + "/k.ptx", ".version 8.0\n.target sm_80\n.address_size 64\n.visible .entry " +
                               kernel +
                               "(.param .u64 p) {\n.reg .b32 %r<3>;\n.reg .b64 %rd<3>;\n.reg .f64 "
                               "%d;\n.reg .pred %p;\n"
                               "ld.param.u64 %rd0, [p];\nmov.u32 %r0, %tid.x;\n" +
                               middle + "\nst.global.u32 [%rd1], %r0;\nret;\n}\n");
    write(name + "/k.toml", "source = 'k.ptx'\ngrid = " + blocks +
                                "\nblock = 32\narguments = [{type = 'u32', count = 1024}]\n");
    const ProcessResult result =
        lanewise({"profile", name + "/k.toml", "-o", name + ".lw", "--threads", "4"});
    ASSERT_EQ(result.status, status) << result.errors;
  }

  ProcessResult gate(const std::string& limit, const Words& more = {}) const {
    Words words{"report", "new.lw", "--baseline", "old.lw", "--fail-above", limit};
    words.insert(words.end(), more.begin(), more.end());
    return lanewise(words);
  }

  const std::string dense = "mad.wide.u32 %rd1, %r0, 4, %rd0;";
  const std::string strided = "mad.wide.u32 %rd1, %r0, 32, %rd0;";
};

TEST_F(Baseline, ARegressionIsTracedToItsLineThoughThatHasMoved) {
  profile("old", dense);
  profile("new", "// a | b `c`\n\n" + strided);
  const Json document = json_of(
      {"report", "new.lw", "--baseline", "old.lw", "--fail-above", "5%", "--markdown", "out.md"},
      1);
  const Json& lines = document.at("changes").at("kernels").at(0).at("lines");
  ASSERT_EQ(lines.elements().size(), 1);
  EXPECT_EQ(lines.at(0).at("before").at("line").count(), 12);
  EXPECT_EQ(lines.at(0).at("after").at("line").count(), 14);
  EXPECT_EQ(lines.at(0).at("figures").at("global_store_sectors").dump(false),
            R"({"before":80,"after":640})");
  EXPECT_THAT(
      read_file(folder / "out.md"),
      HasSubstr("| ` k ` | 420 | 2,660 | +533.3% | REGRESSION | global store sectors +700.0% |"));
  EXPECT_THAT(gate("5%").output, HasSubstr("Failed: 1 kernel grew by more than 5%."));
  EXPECT_EQ(gate("0%", {"--metric", "warp_instructions"}).status, 0);
  EXPECT_EQ(lanewise({"report", "new.lw", "--baseline", "old.lw"}).status, 0);
  EXPECT_EQ(lanewise({"report", "old.lw", "--baseline", "new.lw", "--fail-above", "0"}).status, 0);
}

TEST_F(Baseline, TheLimitItselfPassesAndARenamedKernelStillCounts) {
  profile("old", dense);
  profile("new", dense, "21");
  EXPECT_EQ(gate("5%").status, 0);
  EXPECT_EQ(gate("4.9%").status, 1);
  profile("new", strided, "20", "renamed");
  EXPECT_THAT(gate("5%").output, HasSubstr("Failed: the total grew"));
}

TEST_F(Baseline, PredictedTimeSeesWhatCountsCannot) {
  const auto chain = [&](const std::string& instruction) {
    std::string text = dense + "ld.global.f64 %d, [%rd0];\nld.global.u32 %r1, [%rd0];\n";
    for (int i = 0; i < 40; ++i) text += instruction;
    return text + "st.global.f64 [%rd0], %d;\nst.global.u32 [%rd0+8], %r1;";
  };
  profile("old", chain("fma.rn.f32 %r1, %r1, %r1, %r1;\n"), "5000");
  profile("new", chain("fma.rn.f64 %d, %d, %d, %d;\n"), "5000");
  EXPECT_EQ(gate("0%").status, 0);
  const ProcessResult timed = gate("50%", {"--metric", "work,time", "--gpu", "rtx3090"});
  EXPECT_EQ(timed.status, 1) << timed.output << timed.errors;
  EXPECT_THAT(timed.output, HasSubstr("predictions for rtx3090"));
}

TEST_F(Baseline, BlocksThatWaitForEachOtherCountTheSameEachTime) {
  // Each block waits until the one before it is done, and then sets the flag for the next.
  const std::string chained = R"(mov.u32 %r1, %ctaid.x;
    wait: ld.volatile.global.u32 %r2, [%rd0];
    setp.ne.u32 %p, %r1, %r2;
    @%p bra wait;
    add.u32 %r0, %r1, 1;
    mov.u64 %rd1, %rd0;)";
  profile("old", chained, "2000");
  profile("new", chained, "2000");
  const Json document = json_of({"report", "new.lw", "--baseline", "old.lw", "--fail-above", "0%"});
  EXPECT_EQ(document.at("changes").at("total").at("figures").at("global_load_requests").dump(false),
            R"({"before":2000,"after":2000})");
}

TEST_F(Baseline, AProfileOfSomeLaunchesIsNotGatedAgainstOneOfAll) {
  write("two.cu",
        "__global__ void a() {}\n__global__ void b() {}\n"
        "int main() { a<<<1, 1>>>(); b<<<1, 1>>>(); }\n");
  ASSERT_EQ(lanewise({"profile", "two.cu", "-o", "old.lw"}).status, 0);
  ASSERT_EQ(lanewise({"profile", "two.cu", "-o", "new.lw", "--launch-count", "1"}).status, 0);
  const ProcessResult result = gate("5%");
  EXPECT_EQ(result.status, 2);
  EXPECT_THAT(result.errors, HasSubstr("new.lw: error: this profile counts only some launches"));
  EXPECT_EQ(lanewise({"report", "new.lw", "--baseline", "new.lw", "--fail-above", "5%"}).status, 0);
}

TEST_F(Baseline, NothingPassesByBeingIncomplete) {
  profile("old", dense);
  profile("new", "mad.wide.u32 %rd1, %r0, 4000, %rd0;", "20", "k", 1);
  for (const auto& [result, message] : std::vector<std::pair<ProcessResult, std::string>>{
           {gate("5%"), "new.lw: error: this run failed"},
           {gate("0.05"), "not a percentage"},
           {gate("five"), "not a percentage"},
           {gate("5%", {"--metric", "speed"}), "no metric 'speed'"},
           {gate("5%", {"--gpu", "h100"}), "--metric time"},
           {gate("5%", {"--markdown", "-", "--json", "/dev/stdout"}), "two outputs"},
           {gate("5%", {"--markdown", "old.lw"}), "old.lw: error"},
           {lanewise({"report", "old.lw", "--fail-above", "5%"}), "add --baseline"}}) {
    EXPECT_EQ(result.status, 2) << message;
    EXPECT_THAT(result.errors, HasSubstr(message));
    EXPECT_THAT(result.output, Not(HasSubstr("Passed")));
  }
}

}  // namespace
}  // namespace lanewise::cli
