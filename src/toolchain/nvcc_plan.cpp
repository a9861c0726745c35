#include "toolchain/nvcc_plan.hpp"

#include <algorithm>
#include <cctype>
#include <utility>

#include "support/process.hpp"
#include "support/text.hpp"

namespace lanewise::toolchain {

namespace fs = std::filesystem;

bool NvccStep::has(std::string_view word) const {
  return std::ranges::find(words, word) != words.end();
}

std::string NvccStep::value_of(std::string_view option) const {
  const auto found = std::ranges::find(words, option);
  return words.end() - found > 1 ? found[1] : "";
}

std::optional<fs::path> NvccPlan::find_program(std::string name) const {
  if (name.starts_with('$')) {
    const std::size_t slash = name.find('/');
    const auto variable = variables.find(name.substr(1, slash - 1));
    if (variable != variables.end()) name.replace(0, slash, variable->second);
  }
  const auto path = variables.find("PATH");
  if (path == variables.end() || name.find('/') != std::string::npos) {
    return lanewise::find_program(name);
  }
  for (const std::string_view folder : split(path->second, ':')) {
    if (auto found = lanewise::find_program(fs::path(folder.empty() ? "." : folder) / name)) {
      return found;
    }
  }
  return std::nullopt;
}

NvccPlan parse_nvcc_plan(std::string_view text) {
  constexpr std::string_view kMark = "#$ ";
  NvccPlan plan;
  for (std::string_view line : split(text, '\n')) {
    if (!line.starts_with(kMark)) continue;
    line.remove_prefix(kMark.size());
    const std::size_t equals = line.find('=');
    if (equals != std::string_view::npos &&
        std::ranges::all_of(line.substr(0, equals), is_word_character)) {
      plan.variables[std::string(line.substr(0, equals))] = line.substr(equals + 1);
    } else if (std::vector<std::string> words = shell_words(line); !words.empty()) {
      plan.steps.push_back({std::string(line), std::move(words)});
    }
  }
  return plan;
}

std::vector<std::string> shell_words(std::string_view command) {
  std::vector<std::string> words;
  bool in_word = false;
  char quote = 0;
  for (std::size_t at = 0; at < command.size(); ++at) {
    const char letter = command[at];
    if (quote == 0 && std::isspace(static_cast<unsigned char>(letter)) != 0) {
      in_word = false;
      continue;
    }
    if (!std::exchange(in_word, true)) words.emplace_back();
    if (letter == '\\' && quote != '\'' && at + 1 < command.size()) {
      words.back() += command[++at];
    } else if (quote == 0 ? letter == '"' || letter == '\'' : letter == quote) {
      quote = quote == 0 ? letter : '\0';
    } else {
      words.back() += letter;
    }
  }
  return words;
}

}  // namespace lanewise::toolchain
