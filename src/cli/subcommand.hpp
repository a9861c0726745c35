// How a command declares its options and its action. This is plain data; parser.cpp alone knows the
// library that parses command lines. A command's file reads:
//
//   void add_greet_command(Subcommand& lanewise) {
//     Subcommand& command = lanewise.subcommand("greet", "Say hello");
//     auto& options = command.runs<Options>(greet);
//     command.argument("NAME", options.name, "Whom to greet").required();
//     command.option("-n,--times", "N", options.times, "How often");
//     command.example("lanewise greet -n 2 world");
//   }
//
// and commands.def lists it. An action returns the exit status, or throws InputError for status 2.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace lanewise::cli {

inline constexpr int kSuccess = 0;
inline constexpr int kFailure = 1;   // a fault in a kernel, a failed check, a crossed threshold
inline constexpr int kBadInput = 2;  // bad usage or input

// The types that an option can have. Each throws std::invalid_argument, saying what it expects.
void parse_value(const std::string& text, std::string& value);
void parse_value(const std::string& text, std::filesystem::path& value);
void parse_value(const std::string& text, std::uint32_t& value);
void parse_value(const std::string& text, std::uint64_t& value);
void parse_value(const std::string& text, double& value);  // finite, and 0 or more
template <class T>
void parse_value(const std::string& text, std::optional<T>& value) {
  parse_value(text, value.emplace());
}
template <class T>
void parse_value(const std::string& text, std::vector<T>& values) {
  parse_value(text, values.emplace_back());
}

template <class T>
inline constexpr bool kIsList = false;
template <class T>
inline constexpr bool kIsList<std::vector<T>> = true;

struct Option {
  std::string names;       // "-o,--output", or an argument's "FILE"
  std::string value_name;  // empty for a flag or an argument
  std::string help;
  std::function<void(const std::string&)> set;
  bool is_flag = false;
  bool is_list = false;  // may be given more than once
  bool is_required = false;
  bool splits_at_commas = false;
  std::vector<std::string> choices;

  Option& required();
  Option& comma_separated();  // a list, also written a,b,c
  Option& one_of(std::vector<std::string> values);
};

struct Subcommand {
  std::string name;
  std::string summary;
  std::function<int()> action;  // none for a group of subcommands

  // Where the words after "--" go. Without it they are ordinary arguments.
  std::vector<std::string>* after_dashes = nullptr;
  // Where every word after the command's name goes, unread, for a command that wraps a compiler.
  std::vector<std::string>* verbatim = nullptr;

  std::list<Subcommand> subcommands;
  std::list<Option> options;
  std::vector<std::string> examples;

  Subcommand& subcommand(std::string child_name, std::string child_summary);
  void example(std::string line);

  // Makes the action, which calls `run` with the options that this returns.
  template <class Options>
  Options& runs(auto run) {
    const auto values = std::make_shared<Options>();
    action = [values, run = std::move(run)] { return run(*values); };
    return *values;
  }

  Option& flag(std::string names, bool& value, std::string help);

  template <class T>
  Option& option(const std::string& names, const std::string& value_name, T& value,
                 const std::string& help) {
    return options.emplace_back(
        Option{.names = names,
               .value_name = value_name,
               .help = help,
               .set = [&value](const std::string& text) { parse_value(text, value); },
               .is_list = kIsList<T>});
  }

  // A positional argument; options may stand before or after it.
  template <class T>
  Option& argument(const std::string& argument_name, T& value, const std::string& help) {
    return option(argument_name, "", value, help);
  }
};

// Parses the words after the program's name, and runs the chosen action. Throws InputError for bad
// usage.
int parse_and_run(const Subcommand& root, std::vector<std::string> words);

}  // namespace lanewise::cli
