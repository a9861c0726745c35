#include "optimize/program.hpp"

#include <algorithm>

#include "ptx/linker.hpp"
#include "ptx/printer.hpp"

namespace lanewise::optimize {
namespace {

struct Part {
  ptx::Module module;
  const std::string* text = nullptr;  // that it came from, if that was one
  bool changed = false;
};

bool is_chosen(const ptx::Function& function, const Request& request) {
  return function.is_kernel && function.is_defined() && request.filter.matches(function.name);
}

// --replace finds a program's kernels and variables by their names.
bool keeps_names(const ptx::Module& linked) {
  return std::ranges::none_of(linked.functions,
                              [](const ptx::Function& function) {
                                return function.is_kernel && !function.original_name.empty();
                              }) &&
         std::ranges::none_of(linked.variables, [](const ptx::Variable& variable) {
           return !variable.original_name.empty() && variable.space != ptx::Space::shared &&
                  variable.original_name.find('$') == std::string::npos;
         });
}

std::optional<ptx::Module> try_to_link(std::vector<ptx::Module> modules) {
  try {
    ptx::Module linked = ptx::link(std::move(modules));
    if (keeps_names(linked)) return linked;
  } catch (const InputError&) {
    return std::nullopt;  // two of them define one name
  }
  return std::nullopt;
}

std::vector<std::string> texts_of(std::vector<Part> parts) {
  if (std::ranges::any_of(parts, &Part::changed)) {
    std::erase_if(parts, [](const Part& part) { return !part.changed; });
  } else if (!parts.empty()) {
    return {parts[0].text != nullptr ? *parts[0].text : ptx::print(parts[0].module)};
  }
  std::vector<ptx::Module> modules;
  modules.reserve(parts.size());
  for (Part& part : parts) modules.push_back(std::move(part.module));
  if (modules.size() > 1) {
    if (const auto linked = try_to_link(modules)) return {ptx::print(*linked)};
  }
  std::vector<std::string> texts;
  texts.reserve(modules.size());
  for (const ptx::Module& module : modules) texts.push_back(ptx::print(module));
  return texts;
}

void optimize_in(Part& part, ptx::FunctionId kernel, Evidence evidence, const Request& request,
                 ProgramResult& result) {
  // The judge reads the limit in the PTX. A kernel's own bounds override the command line.
  ptx::Function& function = part.module.functions[kernel];
  const bool is_limited =
      request.register_limit && !function.max_registers && !function.max_threads;
  if (is_limited) function.max_registers = request.register_limit;
  result.kernels.push_back(
      optimize_kernel(part.module, kernel, std::move(evidence), request.device, request.options));
  if (is_limited) function.max_registers.reset();
  part.changed |= result.kernels.back().changed;
}

}  // namespace

ProgramResult optimize_texts(const std::vector<toolchain::PtxText>& texts, const Request& request) {
  ProgramResult result;
  std::vector<Part> parts;
  for (ptx::Module& module : toolchain::parse_and_link(texts)) {
    Part& part =
        parts.emplace_back(Part{std::move(module), texts.size() == 1 ? &texts[0].text : nullptr});
    for (ptx::FunctionId id = 0; id < part.module.functions.size(); ++id) {
      if (!is_chosen(part.module.functions[id], request)) continue;
      Evidence evidence;
      if (request.profile != nullptr) {
        evidence.diverged_at = diverged_lines(*request.profile, part.module, id);
        if (!evidence.diverged_at) {
          result.kernels.push_back(
              {.name = part.module.functions[id].name, .skipped = "it is not in the profile"});
          continue;
        }
      }
      optimize_in(part, id, std::move(evidence), request, result);
    }
  }
  result.texts = texts_of(std::move(parts));
  return result;
}

ProgramResult optimize_run(const CapturedRun& run, const Request& request) {
  const profile::Profile& profile = run.profile();
  std::vector<Part> parts;
  for (const auto& [text, module] : profile.modules) {
    const bool is_one_text = text.units.size() == 1 && text.replacements.empty();
    parts.push_back({*module, is_one_text ? &text.units[0].text : nullptr});
  }
  ProgramResult result;
  for (const profile::KernelProfile& kernel : profile.kernels) {
    Part& part = parts[kernel.module];
    optimize_in(part, *find_function(part.module, kernel.name), {&kernel, run.launches(kernel)},
                request, result);
  }
  for (const Part& part : parts) {
    for (const ptx::Function& function : part.module.functions) {
      if (is_chosen(function, request) &&
          std::ranges::count(result.kernels, function.name, &KernelResult::name) == 0)
        result.kernels.push_back({.name = function.name, .skipped = "it was not launched"});
    }
  }
  result.texts = texts_of(std::move(parts));
  return result;
}

}  // namespace lanewise::optimize
