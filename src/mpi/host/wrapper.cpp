#include "mpi/host/wrapper.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "mpi/format/embedding.hpp"
#include "mpi/host/predictor_file.hpp"
#include "mpi/host/tools.hpp"
#include "support/error.hpp"
#include "support/file.hpp"
#include "support/output_path.hpp"
#include "support/process.hpp"
#include "support/text.hpp"
#include "support/warning.hpp"

namespace lanewise::mpi {
namespace {

namespace fs = std::filesystem;

// Names that end in * are prefixes.
constexpr std::string_view kTakesValue =
    "-o -x -I -L -l -D -U -J -MF -MT -MQ -include -isystem -iquote -idirafter -module-dir -Xlinker "
    "-Xclang -mllvm -target -z -u";
constexpr std::string_view kStopsEarly = "-c -S -E -M -MM -fsyntax-only";
constexpr std::string_view kForLinker =
    "-l* -L* -Wl,* -Xlinker -z -u -pthread -no-pie -fuse-ld=* -stdlib=* -static-lib*";
constexpr std::string_view kNeedless = "-flto* -lmpi -lmpi_* -fallow-argument-mismatch";
constexpr std::string_view kRefusedAtLink = "-shared -static -r -fsanitize=* @*";

bool is_among(std::string_view word, std::string_view patterns) {
  return std::ranges::any_of(split(patterns, ' '), [&](std::string_view pattern) {
    return pattern.ends_with('*') ? word.starts_with(pattern.substr(0, pattern.size() - 1))
                                  : word == pattern;
  });
}

struct CommandLine {
  std::vector<std::string> words;  // for the compiler, without the output
  std::vector<std::string>
      linker;  // the options and foreign inputs that the predictor's link needs
  std::optional<std::string> output;
  std::optional<std::string> refused;
  bool has_inputs = false;
  bool has_sources = false;
  bool stops_early = false;
};

enum class Input : std::uint8_t { source, ours, foreign };  // foreign: the plug-in never saw it

Input kind_of(const std::string& file) {
  std::error_code error;
  if (!fs::is_regular_file(file, error)) return Input::source;
  const std::string bytes = read_file(file);
  if (!bytes.starts_with("\177ELF") && !bytes.starts_with("!<")) return Input::source;
  return bytes.find(kIrMark) == std::string::npos ? Input::foreign : Input::ours;
}

CommandLine read_command_line(const std::vector<std::string>& words) {
  CommandLine line;
  for (auto word = words.begin(); word != words.end(); ++word) {
    std::vector<std::string> option{*word};
    if (is_among(*word, kTakesValue) && word + 1 != words.end()) option.push_back(*++word);
    const std::string name = option.front();
    if (name.starts_with("-o")) {
      line.output = option.size() == 2 ? option[1] : name.substr(2);
      continue;
    }
    if (name.starts_with("-fopenmp") && name != "-fopenmp-simd") {
      warn({}, name + " is left out: the prediction is for one thread a rank");
      continue;
    }
    if (is_among(name, kNeedless)) continue;
    std::optional<Input> input;
    if (!name.starts_with('-') || name == "-") input = kind_of(name);
    line.has_inputs |= input.has_value();
    line.has_sources |= input == Input::source;
    line.stops_early |= is_among(name, kStopsEarly);
    if (is_among(name, kRefusedAtLink)) line.refused = name;
    if (is_among(name, kForLinker) || input == Input::foreign)
      line.linker.insert(line.linker.end(), option.begin(), option.end());
    line.words.insert(line.words.end(), option.begin(), option.end());
  }
  return line;
}

std::string driver_of(Language language) {
  switch (language) {
    case Language::c: return "llvm/bin/clang";
    case Language::cxx: return "llvm/bin/clang++";
    default: return "llvm/bin/flang-new";
  }
}

int run_driver(Language language, const CommandLine& line, const std::optional<std::string>& output,
               const std::vector<std::string>& extra = {}) {
  const fs::path plugin = tool("liblanewise_plugin.so");
  std::vector<std::string> command{tool(driver_of(language))};
  if (line.has_sources) {
    command.insert(command.end(), {"-gline-tables-only", "-fpass-plugin=" + plugin.string(),
                                   "-I" + tool("include").string()});
    command.push_back(language == Language::fortran ? "-I" + plugin.parent_path().string()
                                                    : "-DOMPI_SKIP_MPICXX");
  }
  command.insert(command.end(), line.words.begin(), line.words.end());
  command.insert(command.end(), extra.begin(), extra.end());
  if (output) command.insert(command.end(), {"-o", *output});
  return run_process({command}).status;
}

int link_predictor(Language language, const CommandLine& line) {
  if (line.refused) {
    throw InputError(
        {}, fmt::format("a predictor cannot be linked with '{}'", *line.refused),
        "link an executable, from objects and static archives that the command line names");
  }
  // An ordinary link selects the objects, and gathers their IR.
  const TemporaryDirectory work;
  const std::string gathered = work.path() / "gathered";
  const std::string frames = work.path() / "frames";
  if (const int status =
          run_driver(language, line, gathered, {"-Wl,--unresolved-symbols=ignore-all"}))
    return status;
  run_compiler({"extract", gathered, frames});
  Bundle bundle{.ir = read_file(frames),
                .link_command = {driver_of(language)},
                .link_directory = fs::current_path()};
  if (bundle.ir.empty()) return run_driver(language, line, line.output);

  for (const std::string& word : line.linker) {
    if (word.ends_with(".o"))
      warn({word},
           "this object was not compiled by `lanewise mpi`, so its time and messages are not "
           "predicted");
    bundle.link_command.push_back(word);
  }
  write_executable(line.output.value_or("a.out"), build_predictor(bundle, true));
  return 0;
}

}  // namespace

int run_wrapper(Language language, const std::vector<std::string>& words) {
  const CommandLine line = read_command_line(words);
  if (line.output) refuse_if_input(*line.output);
  if (line.stops_early || !line.has_inputs) return run_driver(language, line, line.output);
  claim_output(line.output.value_or("a.out"), Format::program);
  return link_predictor(language, line);
}

}  // namespace lanewise::mpi
