// Runs the commands of docs/tutorial.md, and finds the lines that it quotes in their output.
#include <regex>
#include <sstream>

#include "cli/lanewise_runner.hpp"

namespace lanewise::cli {
namespace {

// Figures move with the compiler's version, and the columns move with them.
std::string without_figures(const std::string& text) {
  static const std::regex kFiguresAndSpaces("[0-9.\\s]+");
  return std::regex_replace(text, kFiguresAndSpaces, "");
}

using Tutorial = LanewiseTest;

TEST_F(Tutorial, ShowsWhatItsCommandsPrint) {
  const std::filesystem::path examples = LANEWISE_EXAMPLES;
  std::filesystem::create_directory_symlink(examples, folder / "examples");
  std::istringstream page(read_file(examples / "../docs/tutorial.md"));
  std::string printed;
  int commands = 0;
  bool in_block = false;
  for (std::string line; std::getline(page, line);) {
    if (line.starts_with("```")) {
      in_block = line == "```text";
    } else if (in_block && line.starts_with("$ lanewise ")) {
      const ProcessResult result = capture_process(
          {{"sh", "-c", "\"$0\" " + line.substr(11) + " 2>&1", program}, environment, folder});
      ASSERT_EQ(result.status, 0) << line << '\n' << result.output;
      printed = result.output;
      ++commands;
    } else if (in_block) {
      EXPECT_THAT(without_figures(printed), testing::HasSubstr(without_figures(line))) << printed;
    }
  }
  EXPECT_GE(commands, 5);
}

}  // namespace
}  // namespace lanewise::cli
