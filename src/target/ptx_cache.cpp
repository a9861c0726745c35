#include "target/ptx_cache.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <mutex>
#include <set>

#include "support/file.hpp"
#include "support/json.hpp"
#include "support/text.hpp"
#include "target/compiler_inputs.hpp"
#include "target/expression.hpp"
#include "toolchain/preprocessor.hpp"
#include "toolchain/tool_cache.hpp"

namespace lanewise::target {
namespace {

namespace fs = std::filesystem;
using toolchain::CompileOptions;

bool is_definition(const std::string& flag) { return flag.starts_with("-D") && flag.size() > 2; }

struct Preprocessed {
  std::string digest;
  std::vector<std::string> inputs;
  std::set<std::string> unroll_words;  // of the arguments of `#pragma unroll`
};

Preprocessed scan(const fs::path& source, const CompileOptions& options) {
  const std::string text = toolchain::preprocess(source, options);
  Preprocessed result{toolchain::digest(text)};
  std::set<std::string> inputs{source};
  for (const std::string_view line : split(text, '\n')) {
    if (line.starts_with("#pragma unroll")) result.unroll_words.merge(words_in(line));
    // A marker with the flag 1 opens a file: # 1 "/usr/include/math.h" 1 3
    const std::size_t close = line.rfind("\" 1");
    if (line.starts_with("# 1 \"") && close != std::string_view::npos && close > 5) {
      inputs.emplace(line.substr(5, close - 5));
    }
  }
  result.inputs.assign(inputs.begin(), inputs.end());
  return result;
}

// The preprocessor leaves a macro in a pragma as it is, so a constant of that name stands in.
std::string unroll_constants(const Preprocessed& text, const CompileOptions& options) {
  std::string header;
  for (const std::string& flag : options.flags) {
    const std::size_t equals = flag.find('=');
    if (!is_definition(flag) || equals == std::string::npos) continue;
    const std::string name = flag.substr(2, equals - 2);
    if (!text.unroll_words.contains(name)) continue;
    header += fmt::format(
        "#pragma push_macro(\"{0}\")\n#undef {0}\nconstexpr int {0} = {1};\n"
        "#pragma pop_macro(\"{0}\")\n",
        name, flag.substr(equals + 1));
  }
  return header;
}

std::string compile(const fs::path& source, CompileOptions options, const std::string& header) {
  const TemporaryDirectory folder;
  if (!header.empty()) {
    write_file_atomically(folder.path() / "unroll.h", header);
    options.flags.insert(options.flags.end(), {"-include", folder.path() / "unroll.h"});
  }
  return toolchain::compile_to_ptx(source, options);
}

std::optional<std::string> find_by_inputs(const std::string& key, const CompileOptions& options) {
  const std::optional<std::string> entry = toolchain::find_cached(key);
  if (!entry) return std::nullopt;
  try {
    const Json manifest = Json::parse(*entry);
    std::vector<std::string> inputs;
    for (const Json& input : manifest.at("inputs").elements()) inputs.push_back(input.string());
    if (manifest.at("fingerprint").string() != fingerprint(inputs, options.flags)) {
      return std::nullopt;
    }
    return toolchain::find_cached(manifest.at("ptx").string());
  } catch (const std::runtime_error&) {
    return std::nullopt;  // a header has gone
  }
}

// Threads that want the same PTX at once take turns, and all but the first find it in the cache.
std::unique_lock<std::mutex> take_turn(const std::string& key) {
  static std::array<std::mutex, 4096> turns;
  return std::unique_lock(turns.at(std::hash<std::string>()(key) % turns.size()));
}

std::string find_or_compile(const fs::path& source, const CompileOptions& options) {
  const std::string manifest_key = "inputs of PTX\n" + compilation_key(source, options);
  if (std::optional<std::string> ptx = find_by_inputs(manifest_key, options))
    return *std::move(ptx);

  const fs::file_time_type started = file_clock_now();
  const Preprocessed text = scan(source, options);
  const std::string header = unroll_constants(text, options);
  const auto names_more_flags = [](const std::string& flag) {
    return flag.starts_with("-optf") || flag.starts_with("--options-file");
  };
  if (std::ranges::any_of(options.flags, names_more_flags)) return compile(source, options, header);

  CompileOptions undefined = options;
  std::erase_if(undefined.flags, is_definition);
  const std::string ptx_key =
      "PTX " + toolchain::digest(compilation_key(source, undefined) + text.digest + header);
  const auto turn = take_turn(ptx_key);
  std::optional<std::string> ptx = toolchain::find_cached(ptx_key);
  if (!ptx) {
    ptx = compile(source, options, header);
    if (are_settled(text.inputs, started)) toolchain::keep_cached(ptx_key, *ptx);
  }
  if (are_settled(text.inputs, started) && are_self_contained(options.flags) &&
      are_repeatable(text.inputs)) {
    const Json manifest = Json::object({{"inputs", text.inputs},
                                        {"fingerprint", fingerprint(text.inputs, options.flags)},
                                        {"ptx", ptx_key}});
    if (are_settled(text.inputs, started))
      toolchain::keep_cached(manifest_key, manifest.dump(false));
  }
  return *std::move(ptx);
}

// nvcc hands -maxrregcount to ptxas, which runs later here and without it. So it becomes a
// directive of each kernel that has no bounds of its own, on a line that is there already.
std::string with_register_limit(std::string ptx, const std::vector<std::string>& flags) {
  std::string limit;
  for (std::size_t i = 0; i < flags.size(); ++i) {
    const std::string name = flags[i].substr(0, flags[i].find('='));
    if (name != "-maxrregcount" && name != "--maxrregcount") continue;
    limit = name != flags[i] ? flags[i].substr(name.size() + 1) : flags.at(i + 1);
  }
  if (limit.empty() || limit == "0") return ptx;
  for (std::size_t at = 0; (at = ptx.find(".entry ", at + 1)) != std::string::npos;) {
    const std::size_t end = ptx.find_first_of("{;", at);
    if (end == std::string::npos || ptx[end] == ';') continue;
    const std::string head = ptx.substr(at, end - at);
    if (head.find(".maxn") == std::string::npos) ptx.insert(end, ".maxnreg " + limit + " ");
  }
  return ptx;
}

}  // namespace

toolchain::PtxText build_ptx(const fs::path& source, const CompileOptions& options) {
  return {fmt::format("{}({}.sm_{}.ptx)", source.string(), source.stem().string(),
                      options.architecture),
          with_register_limit(find_or_compile(fs::absolute(source).lexically_normal(), options),
                              options.flags)};
}

}  // namespace lanewise::target
