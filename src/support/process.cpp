#include "support/process.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <sstream>
#include <system_error>

#include "support/error.hpp"
#include "support/file.hpp"

namespace lanewise {
namespace {

namespace fs = std::filesystem;

struct Redirection {
  int descriptor;
  fs::path file;
  int flags;
};

std::vector<char*> pointers_to(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (std::string& text : strings) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

std::vector<std::string> environment_of(const Command& command) {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string text = *entry;
    if (!command.environment.contains(text.substr(0, text.find('=')))) entries.push_back(text);
  }
  for (const auto& [name, value] : command.environment) {
    entries.push_back(fmt::format("{}={}", name, value));
  }
  return entries;
}

pid_t start(const Command& command, const std::vector<Redirection>& redirections) {
  std::vector<std::string> arguments = command.arguments;
  std::vector<std::string> environment = environment_of(command);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (const Redirection& to : redirections) {
    posix_spawn_file_actions_addopen(&actions, to.descriptor, to.file.c_str(), to.flags, 0600);
  }
  if (!command.directory.empty()) {
    posix_spawn_file_actions_addchdir_np(&actions, command.directory.c_str());
  }
  pid_t child = 0;
  const int code = posix_spawnp(&child, arguments.at(0).c_str(), &actions, nullptr,
                                pointers_to(arguments).data(), pointers_to(environment).data());
  posix_spawn_file_actions_destroy(&actions);
  if (code != 0) {
    throw InputError({arguments[0]}, "cannot run: " + std::generic_category().message(code),
                     "check that it is an executable; one in this folder is written ./name");
  }
  return child;
}

ProcessResult wait_for(pid_t child) {
  int status = 0;
  rusage usage{};
  while (wait4(child, &status, 0, &usage) < 0) {
    if (errno != EINTR) throw InternalError("lost a child process");
  }
  const int signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
  return {signal != 0 ? 128 + signal : WEXITSTATUS(status), signal, usage.ru_maxrss};
}

// Passes the signals that would end this process on to a child, for as long as it lives.
class SignalForwarding {
 public:
  SignalForwarding() {
    child_ = 0;
    early_signal_ = 0;
    struct sigaction forward{};
    forward.sa_flags = SA_SIGINFO;
    forward.sa_sigaction = [](int signal, siginfo_t* origin, void*) {
      if (child_ == 0) {
        early_signal_ = signal;
      } else if (origin->si_code != SI_KERNEL) {  // a terminal signals both by itself
        kill(child_, signal);
      }
    };
    for (std::size_t i = 0; i < kSignals.size(); ++i) {
      sigaction(kSignals[i], nullptr, &saved_[i]);
      if (saved_[i].sa_handler != SIG_IGN) sigaction(kSignals[i], &forward, nullptr);  // nohup
    }
  }
  SignalForwarding(const SignalForwarding&) = delete;
  SignalForwarding& operator=(const SignalForwarding&) = delete;
  ~SignalForwarding() {
    for (std::size_t i = 0; i < kSignals.size(); ++i) sigaction(kSignals[i], &saved_[i], nullptr);
  }

  void to(pid_t child) {
    child_ = child;
    if (early_signal_ != 0) kill(child, early_signal_);
  }

 private:
  static constexpr std::array kSignals{SIGINT, SIGTERM, SIGQUIT, SIGHUP};
  static inline std::atomic<pid_t> child_;
  static inline std::atomic<int> early_signal_;
  std::array<struct sigaction, kSignals.size()> saved_{};
};

bool is_executable(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored) && access(path.c_str(), X_OK) == 0;
}

}  // namespace

ProcessResult capture_process(const Command& command) {
  const TemporaryDirectory directory;
  const fs::path output = directory.path() / "output";
  const fs::path errors = directory.path() / "errors";
  constexpr int kCreate = O_WRONLY | O_CREAT | O_APPEND;
  ProcessResult result = wait_for(start(command, {{STDIN_FILENO, "/dev/null", O_RDONLY},
                                                  {STDOUT_FILENO, output, kCreate},
                                                  {STDERR_FILENO, errors, kCreate}}));
  result.output = read_file(output);
  result.errors = read_file(errors);
  return result;
}

ProcessResult run_process(const Command& command) {
  SignalForwarding forwarding;
  const pid_t child = start(command, {});
  forwarding.to(child);
  return wait_for(child);
}

std::optional<fs::path> find_program(const std::string& name) {
  if (name.find('/') != std::string::npos) {
    return is_executable(name) ? std::optional<fs::path>(name) : std::nullopt;
  }
  const char* search_path = std::getenv("PATH");
  std::istringstream directories(search_path != nullptr ? search_path : "/bin:/usr/bin");
  for (std::string directory; std::getline(directories, directory, ':');) {
    fs::path candidate = fs::path(directory.empty() ? "." : directory) / name;
    if (is_executable(candidate)) return candidate;
  }
  return std::nullopt;
}

fs::path installation_root() { return fs::canonical("/proc/self/exe").parent_path().parent_path(); }

}  // namespace lanewise
