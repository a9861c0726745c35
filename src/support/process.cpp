#include "support/process.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <sstream>
#include <system_error>
#include <utility>

#include "support/cleanup.hpp"
#include "support/descriptor.hpp"
#include "support/error.hpp"
#include "support/file.hpp"

namespace lanewise {
namespace {

namespace fs = std::filesystem;

// Carries what a child prints. In a file, a full disk would cut that short without a word.
class Pipe {
 public:
  Pipe() {
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC) != 0) {
      throw InputError({}, "cannot make a pipe: " + std::generic_category().message(errno),
                       "raise the limit on open files (ulimit -n)");
    }
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    reading_.emplace(ends[0]);
    writing_.emplace(ends[1]);
  }

  int reading_end() const { return reading_ ? reading_->get() : -1; }  // -1 once all has been read
  int writing_end() const { return writing_->get(); }
  void leave_writing_to_child() { writing_.reset(); }

  // Takes what is there now. Past the limit, the child's writes fail.
  void read_into(std::string& text) {
    std::array<char, 65536> buffer{};
    while (reading_) {
      const ssize_t count = read(reading_->get(), buffer.data(), buffer.size());
      if (count < 0 && errno == EAGAIN) return;
      if (count > 0) text.append(buffer.data(), count);
      if (count == 0 || text.size() > kMaxFileBytes) reading_.reset();
    }
  }

 private:
  std::optional<Descriptor> reading_;
  std::optional<Descriptor> writing_;
};

std::vector<char*> pointers_to(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (std::string& text : strings) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

std::vector<std::string> environment_of(Command command) {
  command.environment.insert(descendant_mark());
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

// With pipes, the child has no input.
pid_t start(const Command& command, const Pipe* output = nullptr, const Pipe* errors = nullptr) {
  std::vector<std::string> arguments = command.arguments;
  std::vector<std::string> environment = environment_of(command);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  if (output != nullptr && errors != nullptr) {
    posix_spawn_file_actions_adddup2(&actions, output->writing_end(), STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, errors->writing_end(), STDERR_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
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
  while (waitpid(child, &status, 0) < 0) {
    if (errno != EINTR) throw InternalError("lost a child process");
  }
  const int signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
  return {signal != 0 ? 128 + signal : WEXITSTATUS(status), signal};
}

bool has_ended(pid_t child) {
  siginfo_t ending{};
  return waitid(P_PID, child, &ending, WEXITED | WNOHANG | WNOWAIT) != 0 || ending.si_pid != 0;
}

// Passes the signals that would end this process on to a child, for as long as it lives. A child
// that outlasts one is killed, unless the signal came from the keyboard: an interpreter or a
// debugger goes on after Ctrl-C.
class SignalForwarding {
 public:
  SignalForwarding() {
    child_ = 0;
    received_ = 0;
    struct sigaction forward{};
    forward.sa_flags = SA_SIGINFO;
    forward.sa_sigaction = [](int signal, siginfo_t* origin, void*) {
      if (signal == SIGALRM) {
        if (child_ != 0) kill(child_, SIGKILL);
        return;
      }
      received_ = signal;
      if (origin->si_code != SI_KERNEL || signal == SIGHUP) {
        const unsigned left = alarm(kSecondsToEnd);
        if (left != 0) alarm(left);
      }
      // A terminal signals both by itself.
      if (child_ != 0 && origin->si_code != SI_KERNEL) kill(child_, signal);
    };
    for (std::size_t i = 0; i < kSignals.size(); ++i) {
      sigaction(kSignals[i], nullptr, &saved_[i]);
      if (saved_[i].sa_handler != SIG_IGN) sigaction(kSignals[i], &forward, nullptr);  // nohup
    }
  }
  SignalForwarding(const SignalForwarding&) = delete;
  SignalForwarding& operator=(const SignalForwarding&) = delete;
  ~SignalForwarding() {
    if (received_ != 0) alarm(0);
    for (std::size_t i = 0; i < kSignals.size(); ++i) sigaction(kSignals[i], &saved_[i], nullptr);
  }

  void to(pid_t child) {
    child_ = child;
    if (child != 0 && received_ != 0) kill(child, received_);
  }

  int received() const { return received_; }

 private:
  static constexpr std::array kSignals{SIGINT, SIGTERM, SIGQUIT, SIGHUP, SIGALRM};
  static constexpr unsigned kSecondsToEnd = 4;
  static inline std::atomic<pid_t> child_;
  static inline std::atomic<int> received_;
  std::array<struct sigaction, kSignals.size()> saved_{};
};

bool is_executable(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored) && access(path.c_str(), X_OK) == 0;
}

}  // namespace

ProcessResult capture_process(const Command& command) {
  const TemporaryDirectory directory;  // a compiler that is killed leaves its files behind
  Command contained = command;
  contained.environment.try_emplace("TMPDIR", directory.path());
  std::array<Pipe, 2> pipes;
  std::array<std::string, 2> texts;
  const pid_t child = start(contained, &pipes[0], &pipes[1]);
  for (Pipe& pipe : pipes) pipe.leave_writing_to_child();
  // A process that the child leaves running may hold the pipes open for ever.
  constexpr int kPatienceMs = 50;
  for (bool ended = false;
       !ended && (pipes[0].reading_end() >= 0 || pipes[1].reading_end() >= 0);) {
    std::array<pollfd, 2> ends{
        {{pipes[0].reading_end(), POLLIN}, {pipes[1].reading_end(), POLLIN}}};
    poll(ends.data(), ends.size(), kPatienceMs);
    ended = has_ended(child);
    for (const int i : {0, 1}) pipes.at(i).read_into(texts.at(i));
  }
  ProcessResult result = wait_for(child);
  if (std::max(texts[0].size(), texts[1].size()) > kMaxFileBytes)
    throw InputError({command.arguments[0]}, "it printed more than the limit of 1 GiB");
  result.output = std::move(texts[0]);
  result.errors = std::move(texts[1]);
  return result;
}

ProcessResult run_process(const Command& command) {
  SignalForwarding forwarding;
  const pid_t child = start(command);
  set_foreground_child(child);
  forwarding.to(child);
  ProcessResult result = wait_for(child);
  forwarding.to(0);
  set_foreground_child(0);
  result.interruption = forwarding.received();
  if (result.interruption != 0) end_descendants();
  return result;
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
