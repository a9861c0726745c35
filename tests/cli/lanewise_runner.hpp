// Runs the real `lanewise` in a fresh folder, whose name has a space in it.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "support/file.hpp"
#include "support/json.hpp"
#include "support/process.hpp"

namespace lanewise::cli {

class LanewiseTest : public testing::Test {
 protected:
  using Words = std::vector<std::string>;

  LanewiseTest() { std::filesystem::create_directory(folder); }

  ProcessResult lanewise(Words words) const {
    words.insert(words.begin(), program);
    return capture_process({words, environment, folder});
  }

  // Runs a command that is to succeed, with --json, and gives the document.
  Json json_of(Words words, int status = 0) const {
    words.insert(words.begin() + 1, {"--json", "result.json"});
    const ProcessResult result = lanewise(words);
    EXPECT_EQ(result.status, status) << result.errors;
    return Json::parse(read_file(folder / "result.json"));
  }

  void write(const std::string& name, const std::string& text) const {
    write_file_atomically(folder / name, text);
  }

  // A file of tests/cli/data, and one that the build made for these tests.
  static std::string data(const std::string& name) { return LANEWISE_TEST_DATA "/" + name; }
  static std::string built(const std::string& name) { return LANEWISE_TEST_BUILD "/" + name; }

  TemporaryDirectory temporary;
  std::filesystem::path folder = temporary.path() / "my work";
  std::string program = LANEWISE_PROGRAM;
  std::map<std::string, std::string> environment{
      {"LANEWISE_CACHE", temporary.path() / "cache"}, {"CLICOLOR_FORCE", ""}, {"NO_COLOR", ""}};
};

}  // namespace lanewise::cli
