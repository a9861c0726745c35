#include "toolchain/survey.hpp"

#include <algorithm>
#include <cstdlib>
#include <set>
#include <span>

#include "support/error.hpp"
#include "support/file.hpp"
#include "support/text.hpp"
#include "toolchain/compiler_inputs.hpp"
#include "toolchain/digest.hpp"
#include "toolchain/nvcc_plan.hpp"
#include "toolchain/store.hpp"

namespace lanewise::toolchain {
namespace {

namespace fs = std::filesystem;

// nvcc calls a.ptx tmpxft_00002a96_00000000-6_a.ptx.
std::string without_serials(std::string text) {
  constexpr std::string_view kStart = "tmpxft_";
  for (std::size_t at = 0; (at = text.find(kStart, at)) != std::string_view::npos;) {
    const std::size_t end = text.find('_', text.find('-', at));
    text.erase(at, end == std::string_view::npos ? kStart.size() : end + 1 - at);
  }
  return text;
}

std::string kept_name(const NvccStep& step) {
  return without_serials(fs::path(step.value_of("-o")).filename());
}

bool makes_object(const NvccStep& step) {
  return step.has("-c") && step.value_of("-o").ends_with(".o");
}

void note_named_files(const Command& nvcc) {
  std::vector<std::string> arguments = nvcc.arguments;
  for (const char* variable : {"NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"}) {
    const char* value = std::getenv(variable);
    std::ranges::move(shell_words(value != nullptr ? value : ""), std::back_inserter(arguments));
  }
  note_compiler_inputs(files_named_by(arguments));
}

class Surveyor {
 public:
  Surveyor(const Command& nvcc, const fs::path& scratch, NvccPlan plan)
      : nvcc_(nvcc), scratch_(scratch), plan_(std::move(plan)), environment_(nvcc.environment) {
    environment_.insert(plan_.variables.begin(), plan_.variables.end());
  }

  Survey run() const {
    Survey found{.can_keep = can_keep()};
    const std::span<const NvccStep> steps = plan_.steps;
    for (std::size_t first = 0, last = 0; last < steps.size(); ++last) {
      if (!makes_object(steps[last]) && last + 1 != steps.size()) continue;
      SourceBuild build = look_at(steps.subspan(first, last + 1 - first), found.can_keep);
      if (!build.source.empty()) found.builds.push_back(std::move(build));
      first = last + 1;
    }
    return found;
  }

 private:
  bool is_scratch(const fs::path& path) const { return path.native().starts_with(scratch_); }

  // nvcc prints a step of its own, such as writing the rule of -MD, after two dashes.
  bool can_keep() const {
    std::set<std::string> names;
    return std::ranges::all_of(plan_.steps, [&](const NvccStep& step) {
      if (step.words[0] == "--") return false;
      return !step.has("-o") || &step == &plan_.steps.back() ||
             (is_scratch(step.value_of("-o")) && names.insert(kept_name(step)).second);
    });
  }

  // Runs the step's own command, as nvcc does, up to the end of preprocessing.
  std::optional<std::string> preprocess(const NvccStep& step) const {
    const fs::path output = scratch_ + "/preprocessed";
    const std::string command =
        step.command.substr(0, step.command.rfind(" -o ")) + " -E -o \"$0\"";
    if (capture_process({{"/bin/sh", "-c", command, output}, environment_}).status != 0) {
      // What it read up to its error goes to standard output, where it is not deleted.
      note_compiler_inputs(files_included_in(
          capture_process({{"/bin/sh", "-c", command, "-"}, environment_}).output));
      return std::nullopt;
    }
    std::string text = read_file(output);
    fs::remove(output);
    return text;
  }

  SourceBuild look_at(std::span<const NvccStep> steps, bool can_keep) const {
    SourceBuild build{.product = kept_name(steps.back())};
    Files read;
    bool is_known = can_keep && is_cache_on();
    for (const NvccStep& step : steps) {
      if (step.has("--orig_src_file_name")) build.source = step.value_of("--orig_src_file_name");
      const bool is_host_source = steps.size() == 1 && makes_object(step);
      if (!step.has("-E") && !is_host_source) continue;
      std::optional<std::string> text = preprocess(step);
      is_known &= text.has_value();
      if (!text) continue;
      read.merge(files_included_in(*text));
      // The assembler has a search path of its own.
      Files assembled = files_assembled_in(*text);
      is_known &= assembled.empty();
      read.merge(assembled);
      build.preprocessed[kept_name(step)] = *std::move(text);
    }
    note_compiler_inputs(read);
    if (!is_known || build.source.empty() || build.preprocessed.empty()) return build;
    try {
      build.key = key_of(steps, build, read);
    } catch (const std::runtime_error&) {
      build.key.clear();  // a program or a file cannot be read
    }
    return build;
  }

  std::string describe(const std::vector<std::string>& words) const {
    const std::optional<fs::path> program = plan_.find_program(words.at(0));
    if (!program) throw InputError({words[0]}, "no such program");
    std::string text = program_digest(*program);
    for (const std::string& word : words) text.append(1, '\0').append(word);
    for (const fs::path& file : files_named_by(words)) {
      if (!is_scratch(file)) text += file_digest(file);
    }
    return text + '\n';
  }

  // gcc and clang are drivers too, and -### shows their plans, with -march=native worked out.
  std::string describe_host_compiler(const NvccStep& preprocessor) const {
    std::vector<std::string> words{"/bin/sh", "-c", "exec \"$@\" -pipe '-###'", "sh"};
    std::ranges::replace_copy(preprocessor.words, std::back_inserter(words), std::string("-E"),
                              std::string("-c"));
    const ProcessResult result = capture_process({words, environment_});
    if (result.status != 0) throw InputError({preprocessor.words[0]}, "cannot show its plan");
    std::string text;
    for (const std::string_view line : split(result.errors, '\n')) {
      const bool is_command = line.starts_with(' ') && !line.starts_with(" (");
      text += is_command ? describe(shell_words(line)) : std::string(line);
    }
    return text;
  }

  std::string key_of(std::span<const NvccStep> steps, const SourceBuild& build,
                     const Files& read) const {
    std::string key = program_digest(nvcc_.arguments[0]) + environment_digest();
    for (const auto& [name, text] : build.preprocessed) key += name + digest(text);
    for (const NvccStep& step : steps) {
      if (!step.has("-E") && step.words[0] != "rm") key += describe(step.words);
    }
    if (makes_object(steps.back())) key += describe_host_compiler(steps.front());
    if (const auto folder = plan_.variables.find("NVVMIR_LIBRARY_DIR");
        folder != plan_.variables.end()) {
      const Files libdevice(fs::directory_iterator(folder->second), {});
      for (const fs::path& file : libdevice) key += file_digest(file);
    }
    // Line information holds whole paths.
    key += fs::current_path();
    for (const fs::path& file : read) key += fs::weakly_canonical(file);
    for (std::size_t at = 0; (at = key.find(scratch_, at)) != std::string_view::npos;)
      key.erase(at, scratch_.size());
    return "nvcc " + digest(without_serials(std::move(key)));
  }

  const Command& nvcc_;
  std::string scratch_;
  NvccPlan plan_;
  std::map<std::string, std::string> environment_;
};

}  // namespace

Survey survey(const Command& nvcc, const fs::path& scratch) {
  note_named_files(nvcc);
  Command dry_run = nvcc;
  dry_run.arguments.insert(dry_run.arguments.begin() + 1, "--dryrun");
  const ProcessResult result = capture_process(dry_run);
  if (result.status != 0) return {};
  return Surveyor(nvcc, scratch, parse_nvcc_plan(result.errors)).run();
}

}  // namespace lanewise::toolchain
