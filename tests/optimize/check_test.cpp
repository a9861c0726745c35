#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "optimize/captured_run.hpp"
#include "optimize/harness.hpp"

namespace lanewise::optimize::test {
namespace {

using testing::HasSubstr;

Check compare(const std::string& before, const std::string& after,
              const std::string& declarations = "") {
  return Reference(kernel(before, declarations), launch()).check(kernel(after, declarations));
}

TEST(Check, AcceptsAnotherWayToTheSameResult) {
  EXPECT_TRUE(compare("mul.lo.u32 %x, %x, 2; st.global.u32 [%out], %x;",
                      "add.u32 %x, %x, %x; st.global.u32 [%out], %x;")
                  .verified());
}

TEST(Check, FindsOneWrongBit) {
  const Check check =
      compare("st.global.u32 [%out], %x;",
              "setp.eq.u32 %p1, %t, 63; @%p1 xor.b32 %x, %x, 1; st.global.u32 [%out], %x;");
  EXPECT_EQ(check.verdict, Verdict::mismatch);
  EXPECT_THAT(check.reason, HasSubstr("byte 248 of the buffer of pointer argument 2"));
}

TEST(Check, ComparesVariablesAndRejectsFaults) {
  auto module = kernel("st.global.u32 [flag], 1;", ".global .u32 flag;");
  engine::DeviceMemory memory;
  engine::Program program(module, memory);
  const std::array pointers{memory.allocate(4096, engine::MemoryKind::device),
                            memory.allocate(4096, engine::MemoryKind::device)};
  const Reference reference(module,
                            *profile::capture(program, program.kernel("k"),
                                              {.parameters = std::as_bytes(std::span(pointers))}));
  EXPECT_THAT(reference.check(kernel("st.global.u32 [flag], 2;", ".global .u32 flag;")).reason,
              HasSubstr("the variable 'flag'"));
  EXPECT_THAT(compare("", "st.global.u32 [%out+4096], 0;").reason, HasSubstr("it faults"));
}

TEST(Check, ComparesStoredPointersByWhatTheyPointTo) {
  const std::string own = "mad.wide.u32 %d1, %t, 4, %out;";
  EXPECT_TRUE(
      compare(own + "st.global.u64 [%d1], %in;", own + "st.global.u64 [%d1], %in;").verified());
  EXPECT_TRUE(
      compare(own + "st.global.u64 [%d1], %in;", own + "st.global.u64 [%d1], %out;").rejects());
}

TEST(Check, GivesARewriteOtherAddressesThanTheOriginal) {
  for (const std::size_t bytes : {4096, 1 << 16, 1 << 22}) {
    profile::CapturedLaunch captured{.kernel = "k", .block = {kThreads}};
    captured.add_buffer_parameter(std::vector(bytes, std::byte{1}));
    captured.add_buffer_parameter(std::vector(bytes, std::byte{2}));
    const auto module = kernel("st.global.u32 [%out], %x;");
    const Reference reference(module, captured);
    Outcome outcome;
    ASSERT_TRUE(reference.check(module, &outcome).verified());
    ASSERT_EQ(outcome.regions.size(), 2U);
    for (const auto& old : reference.outcome().regions) {
      for (const auto& now : outcome.regions)
        EXPECT_TRUE(old.place.end() <= now.place.begin || now.place.end() <= old.place.begin);
    }
  }
}

TEST(Check, DoesNotVouchForTheOrderOfAtomics) {
  const std::string sum = "ld.param.u64 %d1, [output]; atom.global.add.u32 %r1, [%d1+512], %x;";
  EXPECT_TRUE(compare(sum, sum).verified());
  const std::string ticket = sum + "st.global.u32 [%out], %r1;";
  EXPECT_EQ(compare(ticket, ticket).verdict, Verdict::unverified);
  EXPECT_THAT(compare(ticket, ticket).reason, HasSubstr("order of the atomics at k.ptx:11"));
  EXPECT_EQ(compare(ticket, sum).verdict, Verdict::inconclusive);
}

TEST(Check, DoesNotVouchWithoutAGoodLaunch) {
  EXPECT_EQ(check_all({}, kernel("")).verdict, Verdict::unverified);
  EXPECT_EQ(compare("trap;", "trap;").verdict, Verdict::unverified);
}

TEST(Capture, FollowsPointersAndSurvivesItsFile) {
  auto module = kernel(
      "ld.param.u64 %d1, [input]; ld.global.u64 %d1, [%d1+8]; ld.global.u32 %x, [%d1];"
      "st.global.u32 [%out], %x;");
  const TemporaryDirectory folder;
  {
    engine::DeviceMemory memory;
    engine::Program program(module, memory);
    const auto allocate = [&] { return memory.allocate(64, engine::MemoryKind::device); };
    const std::array pointers{allocate(), allocate()};
    std::byte* inner = allocate() + 20;
    allocate();  // out of the kernel's reach
    *inner = std::byte{77};
    std::memcpy(pointers[0] + 8, static_cast<const void*>(&inner), sizeof inner);
    const engine::Launch live{.parameters = std::as_bytes(std::span(pointers))};
    EXPECT_FALSE(profile::capture(program, program.kernel("k"), live, 191));
    write_capture(folder.path() / "launch", *profile::capture(program, program.kernel("k"), live));
  }
  const Outcome outcome = Replay(module, profile::read_capture(folder.path() / "launch")).run();
  ASSERT_FALSE(outcome.fault);
  ASSERT_EQ(outcome.regions.size(), 3);
  EXPECT_EQ(outcome.regions[1].bytes->front(), std::byte{77});

  std::filesystem::resize_file(folder.path() / "launch", 200);
  EXPECT_THROW(profile::read_capture(folder.path() / "launch"), InputError);
}

TEST(Capture, KeepsATargetsMemoryAsItWasBeforeTheLaunch) {
  const TemporaryDirectory folder;
  write_file_atomically(folder.path() / "k.ptx", kernel_text("st.global.u32 [%out], %x;"));
  write_file_atomically(folder.path() / "k.toml",
                        "source = 'k.ptx'\ngrid = 1\nblock = 32\n"
                        "[[arguments]]\ntype = 'u32'\ncount = 32\nfill = 9\n"
                        "[[arguments]]\ntype = 'u32'\ncount = 32\n");
  const target::Gpu gpu{80, 4, 1 << 16, 1 << 30, [](auto, auto) { return 4U; }};
  const CapturedRun run(target::identify_target({folder.path() / "k.toml"}, {}), {.gpu = gpu});
  const profile::KernelProfile& profiled = run.profile().kernels.at(0);
  const std::vector<profile::CapturedLaunch> launches = run.launches(profiled);
  ASSERT_EQ(launches.size(), 1);
  EXPECT_EQ(launches[0].regions.at(1).bytes->front(), std::byte{0});
  const Outcome outcome = Replay(run.profile().modules[0].module, launches[0]).run();
  EXPECT_EQ(outcome.regions.at(1).bytes->front(), std::byte{9});
  EXPECT_EQ(outcome.counts, profiled.functions);
}

}  // namespace
}  // namespace lanewise::optimize::test
