#include "toolchain/store.hpp"

#include <chrono>
#include <random>
#include <thread>

#include "toolchain/digest.hpp"
#include "toolchain/fixtures.hpp"
#include "toolchain/machine_code.hpp"
#include "toolchain/tool_cache.hpp"
#include "toolchain/whole_output.hpp"

namespace lanewise::toolchain {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;

// It does not compress.
std::string noise(std::size_t size, unsigned seed) {
  std::mt19937 random(seed);
  std::string bytes(size, '\0');
  for (char& byte : bytes) byte = static_cast<char>(random());
  return bytes;
}

class Store : public ToolchainTest {
 protected:
  std::vector<fs::path> entries() const {
    std::vector<fs::path> found;
    for (const fs::path& file : fs::recursive_directory_iterator(path("cache"))) {
      if (file.extension() == ".lwcache") found.push_back(file);
    }
    return found;
  }

  std::uintmax_t stored_bytes() const {
    std::uintmax_t total = 0;
    for (const fs::path& file : entries()) total += fs::file_size(file);
    return total;
  }

  ScopedVariable cache{"LANEWISE_CACHE", path("cache")};
  ScopedVariable size{"LANEWISE_CACHE_SIZE", "200K"};
};

TEST_F(Store, NeverGivesADamagedEntry) {
  keep_cached("other", "another result");
  const std::string other = read_file(entries().at(0));
  fs::remove(entries().at(0));
  keep_cached("key", "the result");
  ASSERT_EQ(find_cached("key"), "the result");
  const fs::path file = entries().at(0);
  const std::string whole = read_file(file);
  std::vector<std::string> damaged{other, whole + '\0'};
  for (std::size_t at = 0; at < whole.size(); ++at) {
    damaged.push_back(whole.substr(0, at));
    damaged.emplace_back(whole)[at] ^= 4;
  }
  for (const std::string& bytes : damaged) {
    write_file_atomically(file, bytes);
    ASSERT_EQ(find_cached("key"), std::nullopt);
  }
}

TEST_F(Store, DropsWhatWasUsedLeastRecentlyAndNothingOfOthers) {
  keep_cached("favourite", noise(15000, 99));
  const fs::path folder = entries().at(0).parent_path();
  const std::vector<fs::path> foreign{folder / "notes.txt", path("cache/" + digest("a") + ".zst")};
  for (const fs::path& file : foreign) write_file_atomically(file, noise(300000, 0));
  for (unsigned i = 0; i < 40; ++i) {
    for (const fs::path& file : entries()) {
      fs::last_write_time(file, fs::last_write_time(file) - std::chrono::seconds(10));
    }
    ASSERT_TRUE(find_cached("favourite"));
    if (i == 20) fs::remove(folder / "usage");
    keep_cached(std::to_string(i), noise(15000, i));
    ASSERT_LE(stored_bytes(), 200 << 10);
  }
  EXPECT_EQ(find_cached("39"), noise(15000, 39));
  EXPECT_EQ(find_cached("35"), noise(15000, 35));
  EXPECT_FALSE(find_cached("20"));
  for (const fs::path& file : foreign) EXPECT_TRUE(fs::exists(file));

  keep_cached("too large", noise(300000, 0));
  EXPECT_FALSE(find_cached("too large"));
  EXPECT_TRUE(find_cached("favourite"));
  const ScopedVariable unitless("LANEWISE_CACHE_SIZE", "500");
  EXPECT_THAT(input_error([] { find_cached("key"); }), HasSubstr("'500', which is not a size"));
}

TEST_F(Store, ServesThreadsThatTrimAtOnce) {
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (unsigned seed = 0; seed < 4; ++seed) {
    threads.emplace_back([seed] {
      std::mt19937 random(seed);
      for (int i = 0; i < 100; ++i) {
        const unsigned key = random() % 60;
        const std::string result = noise(5000, key);
        EXPECT_EQ(find_cached(std::to_string(key)).value_or(result), result);
        keep_cached(std::to_string(key), result);
      }
    });
  }
  threads.clear();
  EXPECT_LE(stored_bytes(), 200 << 10);
  EXPECT_GT(stored_bytes(), 0);
}

TEST_F(Store, KnowsAToolByWhatItHoldsAndWhatItCalls) {
  const std::string real = script("real", "exit 1");
  const std::string wrapper = script("wrapper", "exec \"$(dirname \"$0\")/real\" $MORE_OPTIONS");
  int runs = 0;
  const auto result = [&](const std::string& option, const std::string& input) {
    return cached_result(wrapper, {option}, input, [&] { return std::to_string(++runs); });
  };
  EXPECT_EQ(result("-c", "a"), "1");
  EXPECT_EQ(result("-c", "a"), "1");
  EXPECT_EQ(result("-c", "b"), "2");
  EXPECT_EQ(result("-g", "a"), "3");
  const fs::file_time_type date = fs::last_write_time(real);
  fs::last_write_time(script("real", "exit 2"), date);
  EXPECT_EQ(result("-c", "a"), "4");
  const ScopedVariable options("MORE_OPTIONS", "-O0");
  EXPECT_EQ(result("-c", "a"), "5");
  const ScopedVariable unwritable("LANEWISE_CACHE", real);
  EXPECT_EQ(result("-c", "a"), "6");
}

TEST_F(Store, DoesNotBelieveAToolThatCutsItsOutput) {
  const std::string ptx = read_file(built("accumulate.ptx"));
  const ScopedVariable ptxas(
      "LANEWISE_PTXAS",
      script("ptxas", "'" + fs::absolute(require_tool(Tool::ptxas)).string() + "' \"$@\"\n[ -e '" +
                          path("full") + "' ] && truncate -s -8 output; exit 0"));
  const ScopedVariable nvdisasm(
      "LANEWISE_NVDISASM",
      script("nvdisasm", "lines=9999; [ -e '" + path("full") + "' ] && lines=30\n'" +
                             fs::absolute(require_tool(Tool::nvdisasm)).string() +
                             "' \"$@\" | head -n $lines"));
  write("full", "");
  EXPECT_THAT(input_error([&] { assemble(ptx, 80, "a.ptx"); }), HasSubstr("ptxas is cut short"));
  fs::remove(path("full"));
  const std::string code = assemble(ptx, 80, "a.ptx");
  write("full", "");
  EXPECT_THAT(input_error([&] { run_nvdisasm(code, "a"); }), HasSubstr("nvdisasm is cut short"));
  fs::remove(path("full"));
  EXPECT_THAT(run_nvdisasm(code, "a"), HasSubstr(".text.accumulate"));
  for (std::size_t size = 0; size < code.size(); ++size) {
    ASSERT_FALSE(is_whole_elf(code.substr(0, size))) << size;
  }
}

TEST(WholeOutput, PtxIsCutIfAFunctionOrItsFileIsLacking) {
  const std::string ptx = read_file(built("accumulate.ptx"));
  EXPECT_TRUE(is_whole_ptx(ptx));
  for (std::size_t size = ptx.find(".entry"); size <= ptx.find_last_not_of('\n'); ++size) {
    ASSERT_FALSE(is_whole_ptx(ptx.substr(0, size))) << ptx.substr(0, size);
  }
}

}  // namespace
}  // namespace lanewise::toolchain
