#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "profile/profile_file.hpp"
#include "profile/profile_json.hpp"
#include "profile/spool.hpp"
#include "profile/summary.hpp"
#include "ptx/parser.hpp"
#include "support/file.hpp"

namespace lanewise::profile {
namespace {

constexpr const char* kSample = "../cli/data/format1.lw";

// Launch n makes every tally n, so a torn record shows.
[[noreturn]] void record_for_ever(const std::filesystem::path& path, int ready) {
  KernelRecord record(path, "kernel", "key", {.size = 5000});
  for (std::uint64_t n = 1;; ++n) {
    const auto blocks = static_cast<std::uint32_t>(n);
    record.add_launch(shape_of({.grid = {blocks}}), false, 0, std::vector(5000, n));
    if (n == 1) close(ready);
  }
}

TEST(KernelRecord, IsWholeWheneverItsProcessIsKilled) {
  const TemporaryDirectory folder;
  for (unsigned round = 0; round < 40; ++round) {
    const std::filesystem::path path = folder.path() / std::to_string(round);
    std::array<int, 2> ends{};
    ASSERT_EQ(pipe(ends.data()), 0);
    const pid_t child = fork();
    ASSERT_GE(child, 0);
    if (child == 0) record_for_ever(path, ends[1]);
    close(ends[1]);
    char nothing = 0;
    EXPECT_EQ(read(ends[0], &nothing, 1), 0);
    close(ends[0]);
    usleep(100 * round);
    kill(child, SIGKILL);
    waitpid(child, nullptr, 0);

    const RecordedKernel kernel = read_kernel_record(path).value();
    EXPECT_EQ(kernel.tallies, std::vector(5000, kernel.totals.launches));
    std::uint64_t launches = 0;
    for (const LaunchShape& shape : kernel.shapes) launches += shape.launches;
    EXPECT_EQ(launches, kernel.totals.launches);
  }
}

TEST(KernelRecord, StaysSmallWithAMillionShapes) {
  const TemporaryDirectory folder;
  const std::filesystem::path path = folder.path() / "record";
  KernelRecord record(path, "kernel", "key", {.size = 1});
  EXPECT_FALSE(read_kernel_record(path));
  constexpr std::uint64_t kLaunches = 1'000'000;
  for (std::uint64_t n = 1; n <= kLaunches; ++n) {
    record.add_launch(shape_of({.grid = {static_cast<std::uint32_t>(n)}}), false, 0, {&n, 1});
  }
  EXPECT_LT(std::filesystem::file_size(path), 200'000U);
  const RecordedKernel kernel = read_kernel_record(path).value();
  std::uint64_t blocks = 0;
  for (const LaunchShape& shape : kernel.shapes) blocks += shape.blocks;
  EXPECT_EQ(blocks, kLaunches * (kLaunches + 1) / 2);
}

TEST(Spool, KeepsAFailureBehindAnyNumberOfWarnings) {
  const TemporaryDirectory folder;
  Spool spool(folder.path());
  testing::internal::CaptureStderr();
  for (int i = 0; i < 3000; ++i) spool.tell({Severity::warning, std::to_string(i / 2)});
  spool.tell({Severity::failure, "fault"});
  EXPECT_THAT(testing::internal::GetCapturedStderr(), testing::StartsWith("0\n1\n2\n"));
  EXPECT_EQ(spool.gravest(), Severity::failure);
  EXPECT_EQ(spool.messages().size(), kMaxMessages + 1);
  EXPECT_EQ(spool.messages().back().text, "fault");
}

TEST(ProfileFile, RefusesEveryTruncationAndNeverMisreadsAFlippedBit) {
  const std::string bytes = read_file(kSample);
  const std::string json = unpack_profile(bytes, "sample");
  for (std::size_t at = 0; at < bytes.size(); ++at) {
    EXPECT_THROW(unpack_profile(bytes.substr(0, at), "sample"), InputError) << at;
    std::string flipped = bytes;
    flipped[at] = static_cast<char>(flipped[at] ^ 1 << at % 8);
    try {
      EXPECT_EQ(unpack_profile(flipped, "sample"), json) << at;  // zstd has bits that mean nothing
    } catch (const InputError& error) {
      EXPECT_EQ(error.where().file, "sample");
    }
  }
}

TEST(ProfileFile, PassesOverNewKeysAndRefusesCountsThatDoNotFit) {
  const TemporaryDirectory folder;
  const auto read_with = [&](const std::string& from, const std::string& to) {
    std::string json = unpack_profile(read_file(kSample), "sample");
    write_file_atomically(folder.path() / "p",
                          pack_profile(json.replace(json.find(from), from.size(), to)));
    return to_json(read_profile(folder.path() / "p")).dump();
  };
  EXPECT_EQ(read_with("\"shapes\"", "\"reuse\":[1],\"shapes\""),
            to_json(read_profile(kSample)).dump());
  EXPECT_THROW(read_with("\"module\":0", "\"module\":1"), InputError);
  EXPECT_THROW(read_with("\"edges\":[[0,1", "\"edges\":[[0,3"), InputError);
  EXPECT_THROW(read_with("  ret;", "ret; ret;"), InputError);
  EXPECT_THROW(read_with("\"launches\":1", "\"launches\":-1"), InputError);
}

TEST(Attribution, ChargesLibraryAndUnmarkedCodeToTheUsersLines) {
  Profile profile{.sources = {{"app.cu", {}}, {"lib.h", {.library = true}}}};
  const auto module = std::make_shared<const ptx::Module>(ptx::parse(R"(
    .version 8.0
    .target sm_80
    .address_size 64
    .func once() { .loc 2 50 1
      ret; }
    .func twice() { .loc 2 60 1
      ret; }
    .entry kernel() {
      membar.gl;
      .loc 1 5 1
      call once;
      .loc 1 0 1
      call twice;
      .loc 1 6 1
      call twice;
      .loc 2 70 1, function_name name, inlined_at 1 6 1
      ret;
    }
    .file 1 "app.cu"
    .file 2 "lib.h"
    .section .debug_str { name: .b8 0 }
  )",
                                                                     "app.ptx"));
  profile.modules.push_back({{}, module});
  KernelProfile kernel{"kernel"};
  for (const char* name : {"kernel", "once", "twice"}) {
    const ptx::FunctionId id = find_function(*module, name).value();
    const std::size_t size = module->functions[id].blocks.at(0).instructions.size();
    kernel.functions.push_back(
        {id, {{1, 32, std::vector<engine::InstructionCounts>(size, {1, 32})}}});
  }
  std::vector<std::string> lines;
  for (const LineSummary& line : summarize(profile, kernel, Attribution(profile, kernel)).lines) {
    lines.push_back(to_string(line.where) + " " + std::to_string(line.metrics.warp_instructions));
  }
  EXPECT_THAT(lines, testing::ElementsAre("app.cu:5 4", "app.cu:6 2", "lib.h:60 1"));
}

}  // namespace
}  // namespace lanewise::profile
