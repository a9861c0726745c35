#include "profile/program_name.hpp"

#include <algorithm>
#include <filesystem>
#include <optional>

#include "support/text.hpp"

namespace lanewise::profile {
namespace {

// The script that an interpreter is given, after options such as -u.
std::optional<std::string> script_in(const std::vector<std::string>& words) {
  const std::string name = std::filesystem::path(words[0]).filename();
  const bool is_python = name.starts_with("python");
  if (!is_python && name != "sh" && name != "bash") return std::nullopt;
  const auto word = std::find_if(words.begin() + 1, words.end(), [](const std::string& each) {
    return !each.starts_with('-') || each.find_first_of("cm") != std::string::npos;
  });
  if (word == words.end() || word->starts_with('-') || !word->ends_with(is_python ? ".py" : ".sh"))
    return std::nullopt;
  return *word;
}

}  // namespace

std::vector<std::string> without_arguments(std::vector<std::string> words) {
  if (words.size() < 2) return words;
  const std::string extension = lower_case(std::filesystem::path(words[0]).extension().string());
  if (extension == ".cu" || extension == ".toml" || extension == ".json") {
    words.erase(std::ranges::find(words, "--"), words.end());
  } else {
    const std::optional<std::string> script = script_in(words);
    words.resize(1);
    if (script) words.push_back(*script);
  }
  return words;
}

}  // namespace lanewise::profile
