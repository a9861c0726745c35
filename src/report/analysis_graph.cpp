#include "report/analysis_report.hpp"

#include <fmt/core.h>

#include <filesystem>
#include <map>

#include "ptx/control_flow.hpp"
#include "report/terminal.hpp"
#include "support/text.hpp"

namespace lanewise::report {
namespace {

using findings::BlockVerdict;
using findings::BranchVerdict;

struct Look {
  std::string_view words;
  std::string_view colour;
};

// By BranchKind. Blue against orange can be told apart with every common kind of colour blindness.
constexpr Look kLooks[] = {{"uniform branch", "#bcdcf5"},
                           {"divergent in odd blocks", "#fdf0c2"},
                           {"divergent at bounds", "#fdf0c2"},
                           {"divergent branch", "#f7ab7a"}};
constexpr std::string_view kPlainColour = "#f4f4f4";

std::string label_of(const std::vector<std::string>& lines) {
  std::string text = "\"";
  for (const std::string& line : lines) {
    if (&line != &lines.front()) text += "\\n";
    for (const char c : printable(line)) {
      if (c == '"' || c == '\\') text += '\\';
      text += c == '&' ? "&amp;" : std::string(1, c);
    }
  }
  return text + '"';
}

std::string node_attributes(const ptx::BasicBlock& code, const BlockVerdict& block,
                            const BranchVerdict* branch) {
  std::vector<std::string> lines;
  if (!block.line.file.empty()) {
    lines.push_back(
        to_string({std::filesystem::path(block.line.file).filename(), block.line.line}));
  }
  lines.push_back(fmt::format("{}, est. {:.3g} runs",
                              counted(code.instructions.size(), "instruction"), block.frequency));
  if (block.observed_warps) lines.push_back("observed: " + counted(*block.observed_warps, "warp"));
  std::string_view colour = kPlainColour;
  if (branch != nullptr) {
    const Look& look = kLooks[static_cast<int>(branch->kind)];
    colour = look.colour;
    lines.emplace_back(look.words);
    if (branch->observed)
      lines.back() += ", diverged " + counted(branch->observed->divergent, "time");
  }
  return fmt::format("label={}, fillcolor=\"{}\"", label_of(lines), colour);
}

std::string kernel_clusters(const findings::KernelVerdicts& kernel, std::size_t number) {
  std::map<std::pair<ptx::FunctionId, ptx::BlockId>, const BranchVerdict*> branches;
  for (const BranchVerdict& branch : kernel.branches) {
    branches[{branch.site.function, branch.site.block}] = &branch;
  }
  std::string text;
  std::vector<std::vector<ptx::BlockId>> successors;
  for (const BlockVerdict& block : kernel.blocks) {
    const ptx::Function& function = kernel.module->functions[block.function];
    const std::string prefix = fmt::format("k{}f{}", number, block.function);
    if (block.block == 0) {
      successors = ptx::successors(*kernel.module, function);
      std::vector<std::string> title{short_kernel_name(function.name)};
      if (!function.is_kernel) title.push_back("as called by " + short_kernel_name(kernel.name()));
      text += fmt::format("  subgraph cluster_{} {{\n    label={};\n", prefix, label_of(title));
    }
    text += fmt::format("    {}b{} [{}];\n", prefix, block.block,
                        node_attributes(function.blocks[block.block], block,
                                        branches[{block.function, block.block}]));
    for (const ptx::BlockId to : successors[block.block]) {
      text += fmt::format("    {0}b{1} -> {0}b{2};\n", prefix, block.block, to);
    }
    if (block.block + 1 == function.blocks.size()) text += "  }\n";
  }
  return text;
}

}  // namespace

std::string analysis_dot(std::span<const findings::KernelAnalysis> kernels) {
  std::string text =
      "digraph lanewise {\n"
      "  graph [fontname=Helvetica, color=gray, nslimit=10];\n"
      "  node [fontname=Helvetica, fontsize=10, shape=box, style=\"filled,rounded\"];\n";
  for (std::size_t i = 0; i < kernels.size(); ++i) text += kernel_clusters(kernels[i].verdicts, i);
  return text + "}\n";
}

}  // namespace lanewise::report
