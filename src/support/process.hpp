// Child processes, started from argument lists and never through a shell.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace lanewise {

struct Command {
  std::vector<std::string> arguments;              // the first is looked up in PATH
  std::map<std::string, std::string> environment;  // set on top of this process's
  std::filesystem::path directory;                 // empty: this process's
};

struct ProcessResult {
  int status = 0;        // as a shell gives it: the exit code, or 128 plus the signal
  int signal = 0;        // the signal that ended the process, if one did
  int interruption = 0;  // the signal that run_process passed on, if it got one
  std::string output;
  std::string errors;
};

// Runs a command with no input and a TMPDIR of its own, and collects what it prints. One that
// cannot start is an InputError.
ProcessResult capture_process(const Command& command);

// Runs a command on this process's standard streams. While it runs, an interrupt or a request to
// terminate ends the child and its descendants, and not this process, which can then report.
ProcessResult run_process(const Command& command);

// The executable that a shell would run for `name`.
std::optional<std::filesystem::path> find_program(const std::string& name);

// The directory above the one that holds the running executable: the root of bin/ and lib/.
std::filesystem::path installation_root();

}  // namespace lanewise
