// The pass `schedule`, and `lanewise measure`. Lanewise's own libcuda stands in for a GPU.
#include "optimize/commands/commands.hpp"

namespace lanewise::cli {
namespace {

using testing::HasSubstr;

class SearchTest : public OptimizeTest {
 protected:
  SearchTest() { write_launch(copies(), 16); }

  Json search(Words more) const {
    more.insert(more.begin(), {"optimize", "-o", "out.ptx", "--passes", "schedule", "k.toml"});
    return only_kernel(json_of(more));
  }

  void plug_in_card() {
    environment["LANEWISE_LIBCUDA"] =
        std::filesystem::path(program).parent_path().parent_path() / "lib/libcuda.so.1";
    environment["LANEWISE_NVML"] = LANEWISE_FAKE_NVML;
  }
};

TEST_F(SearchTest, GainsFromTheAssertionAndSaysSo) {
  const Json kernel = search({"--budget", "4", "--no-alias"});
  EXPECT_TRUE(kernel.at("changed").boolean() && kernel.at("verified").boolean());
  const Json& found = kernel.at("search");
  EXPECT_THAT(found.at("no_alias").string(), HasSubstr("holds in the replayed launches"));
  EXPECT_LT(found.at("with_no_alias").at("time").number(),
            0.9 * found.at("moves").at("time").number());
  EXPECT_LT(found.at("distinct_machine_code").count(), found.at("distinct_ptx").count());
  EXPECT_GE(kernel.at("front").elements().size(), 2);
  EXPECT_TRUE(replacement_agrees());
}

TEST_F(SearchTest, RepeatsWithAnyThreadsAndResumesWithoutCompiling) {
  const Words words{"--budget", "5", "--search", "random", "--no-alias", "--seed", "3"};
  const auto with = [&](Words more) {
    more.insert(more.end(), words.begin(), words.end());
    return search(more).dump();
  };
  const std::string first = with({"--threads", "1"});
  EXPECT_EQ(with({"--threads", "3", "--checkpoint", "scores.json"}), first);

  // Made-up scores show that a resumed search takes them from the file.
  const Json saved = Json::parse(read("scores.json"));
  Json rows = Json::array();
  for (const Json& row : saved.at("scores").elements())
    rows.push_back(Json::array({row.at(0), row.at(1), 1e9, 1e9}));
  write("scores.json", Json::object({{"lanewise_checkpoint", 1}, {"scores", rows}}).dump());
  EXPECT_TRUE(Json::parse(first).at("changed").boolean());
  EXPECT_FALSE(Json::parse(with({"--checkpoint", "scores.json"})).at("changed").boolean());

  const ProcessResult result = lanewise(
      {"optimize", "-o", "x.ptx", "--passes", "schedule", "--checkpoint", "out.ptx", "k.toml"});
  EXPECT_EQ(result.status, 2);
  EXPECT_THAT(result.errors, HasSubstr("out.ptx: error: this is not a checkpoint"));
}

TEST_F(SearchTest, KeepsTheBestSoFarWhenInterrupted) {
  // The first line of progress says that a generation is done.
  const std::string script =
      "\"$0\" optimize -o out.ptx --json r.json --passes schedule --no-alias --budget 1000000 "
      "k.toml "
      "2>log & until grep -qs candidates log || ! kill -0 $!; do sleep 0.1; done; kill -TERM $!; "
      "wait $!";
  ASSERT_EQ(capture_process({{"sh", "-c", script, program}, environment, folder}).status, 0)
      << read("log");
  const Json kernel = only_kernel(Json::parse(read("r.json")));
  EXPECT_TRUE(kernel.at("search").at("interrupted").boolean());
  EXPECT_TRUE(kernel.at("changed").boolean() && kernel.at("verified").boolean());
  EXPECT_TRUE(replacement_agrees());
}

TEST_F(SearchTest, SaysThatThereIsNoGpu) {
  environment["LANEWISE_LIBCUDA"] = folder / "missing.so";
  for (const Words& words :
       {Words{"measure", "k.toml"}, Words{"optimize", "-o", "out.ptx", "--passes", "schedule",
                                          "--feedback", "gpu", "k.toml"}}) {
    const ProcessResult result = lanewise(words);
    EXPECT_EQ(result.status, 2);
    EXPECT_THAT(result.errors, HasSubstr("there is no GPU to measure on"));
  }
}

}  // namespace
}  // namespace lanewise::cli
