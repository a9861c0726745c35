// What holds for every command.
#include <sstream>

#include "cli/lanewise_runner.hpp"

namespace lanewise::cli {
namespace {

using testing::HasSubstr;

class Conventions : public LanewiseTest {
 protected:
  // Returns how many helps there are at and below this command.
  int check_help(const Words& command) const {
    Words words = command;
    words.emplace_back("--help");
    const ProcessResult help = lanewise(words);
    EXPECT_EQ(help.status, 0) << words.front() << help.errors;
    EXPECT_THAT(help.output, testing::ContainsRegex("Examples?:\n +[^\n]*lanewise")) << words[0];
    int count = 1;
    const std::size_t list = help.output.find("\nCommands:\n");
    if (list == std::string::npos) return count;
    std::istringstream lines(help.output.substr(list + 11));
    for (std::string line; std::getline(lines, line) && !line.empty();) {
      if (line[2] == ' ') continue;
      words.back() = line.substr(2, line.find(' ', 2) - 2);
      count += check_help(words);
    }
    return count;
  }
};

TEST_F(Conventions, EveryHelpHasAnExample) { EXPECT_GT(check_help({}), 12); }

// A limit on the size of files stops the write half way: with an error if its signal is ignored,
// and by killing the process otherwise.
TEST_F(Conventions, AFailedOrKilledWriteLeavesTheEarlierOutput) {
  write("out.json", "earlier");
  for (const bool killed : {false, true}) {
    const std::string script =
        std::string(killed ? "" : "trap '' XFSZ; ") +
        "ulimit -c 0; ulimit -f 1; exec \"$0\" report --json out.json \"$1\"";
    const ProcessResult result =
        capture_process({{"sh", "-c", script, program, data("format1.lw")}, environment, folder});
    EXPECT_EQ(result.signal != 0, killed);
    if (!killed) {
      EXPECT_EQ(result.status, 2);
      EXPECT_THAT(result.errors, HasSubstr("out.json: error: cannot write"));
    }
    EXPECT_EQ(read_file(folder / "out.json"), "earlier");
  }
}

}  // namespace
}  // namespace lanewise::cli
