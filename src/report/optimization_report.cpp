#include "report/optimization_report.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "report/prediction_report.hpp"
#include "support/text.hpp"

namespace lanewise::report {
namespace {

using optimize::AlignedLine;
using optimize::BranchResult;
using optimize::KernelResult;

constexpr std::size_t kShownLines = 24;
constexpr std::size_t kLineNumberWidth = 5;

bool is_merged(const AlignedLine& line) { return !line.text[0].empty() && !line.text[1].empty(); }

std::string alignment_text(const BranchResult& branch, const Terminal& terminal, bool complete) {
  const std::size_t width = std::max<std::size_t>(terminal.width, 60) / 2 - kLineNumberWidth - 6;
  const auto cell = [&](const AlignedLine& line, int side) {
    if (line.text[side].empty()) return std::string(kLineNumberWidth + 1 + width, ' ');
    // Lines of another file, such as a header's, would mislead as bare numbers.
    const Location& where = line.where[side];
    const bool is_near = where.file == branch.where.file && where.line != 0;
    std::string code = line.text[side];
    std::ranges::replace(code, '\t', ' ');
    return terminal.dim(
               fmt::format("{:>{}}", is_near ? std::to_string(where.line) : "", kLineNumberWidth)) +
           fmt::format(" {:{}}", shorten(code, width), width);
  };
  const std::size_t shown = complete ? branch.alignment.size() : kShownLines;
  std::string text;
  for (const AlignedLine& line : at_most(shown, branch.alignment)) {
    const std::string mark = !is_merged(line)    ? "|"
                             : line.selects == 0 ? terminal.paint(Style::green, "=")
                                                 : terminal.paint(Style::yellow, "~");
    std::string row = fmt::format("    {} {} {}", cell(line, 0), mark, cell(line, 1));
    row.erase(row.find_last_not_of(' ') + 1);
    text += row + '\n';
  }
  if (shown < branch.alignment.size()) {
    text +=
        fmt::format("          ... {} more; --all shows them\n", branch.alignment.size() - shown);
  }
  return text;
}

std::string branch_text(const BranchResult& branch, const Terminal& terminal, bool complete) {
  const std::string prefix = fmt::format("  {}: ", short_place(branch.where));
  std::string judgement;
  if (branch.speed_up) {
    judgement = *branch.speed_up > 0 ? fmt::format("{:.3f}x", *branch.speed_up) : "does not fit";
    if (branch.judged_with > 0)
      judgement += ", with " + counted(branch.judged_with, "other branch", "other branches");
    judgement = " (" + judgement + ")";
  }
  if (!branch.fused) return terminal.wrap(prefix, "left, as " + branch.reason + judgement);
  const auto merged = std::ranges::count_if(branch.alignment, is_merged);
  return terminal.wrap(
             prefix,
             fmt::format("fused{}: {} merged, {} kept apart", judgement, counted(merged, "pair"),
                         counted(branch.alignment.size() - merged, "instruction"))) +
         alignment_text(branch, terminal, complete);
}

std::string figures_text(const KernelResult& kernel) {
  const model::Prediction& before = *kernel.before;
  const model::Prediction& after = *kernel.after;
  const auto instructions = [](const model::Prediction& prediction) {
    return abbreviated(std::llround(prediction.machine_instructions));
  };
  if (!kernel.changed) {
    return kernel.has_launch
               ? fmt::format("  {}, {} machine instructions, {} registers\n",
                             duration_text(before.time_us), instructions(before), before.registers)
               : "";
  }
  if (!kernel.has_launch) {
    return fmt::format(
        "  {:.2f}x fewer machine instructions, {} -> {} registers, for a made-up launch\n",
        before.machine_instructions / after.machine_instructions, before.registers,
        after.registers);
  }
  return fmt::format("  {} -> {}, {} -> {}, {} -> {} machine instructions, {} -> {} registers\n",
                     duration_text(before.time_us), duration_text(after.time_us),
                     energy_text(before.energy_uj), energy_text(after.energy_uj),
                     instructions(before), instructions(after), before.registers, after.registers);
}

std::string check_text(const KernelResult& kernel, const Terminal& terminal) {
  const optimize::Check& check = kernel.check;
  if (check.rejects()) {
    return terminal.wrap("  " + terminal.paint(Style::red, "REJECTED") + ": ", check.reason);
  }
  if (!kernel.changed) return "";
  if (check.verified())
    return "  " + terminal.paint(Style::green, "verified") +
           " at PTX level: the replay wrote the same bits\n";
  return terminal.wrap("  " + terminal.paint(Style::yellow, "not verified") + ": ", check.reason);
}

std::string change_text(const optimize::Objectives& from, const optimize::Objectives& to) {
  return fmt::format("{:+.1f}% time, {:+.1f}% energy", 100 * (to[0] / from[0] - 1),
                     100 * (to[1] / from[1] - 1));
}

std::string schedule_search_text(const optimize::SearchReport& search, const Terminal& terminal) {
  std::string text = terminal.wrap(
      "  schedule: ",
      fmt::format("{} can move, {} of them across blocks; {} and the start gave {} and {} of "
                  "machine code{}",
                  counted(search.movable, "access", "accesses"), search.across_blocks,
                  counted(search.candidates, "candidate"),
                  counted(search.distinct_texts, "PTX text"),
                  counted(search.distinct_codes, "version"),
                  search.interrupted ? "; interrupted, so this is the best so far" : ""));
  if (!search.measured_on.empty())
    text +=
        fmt::format("    the changes below were measured on {}\n", printable(search.measured_on));
  if (!search.no_alias.empty()) text += terminal.wrap("    ", search.no_alias);
  if (!search.gains) {
    text += "    none gains over ptxas's own schedule\n";
  } else {
    text += fmt::format("    from moving accesses: {}\n", change_text(search.start, search.moves));
    if (!search.no_alias.empty())
      text += fmt::format("    from --no-alias: {}\n",
                          change_text(search.moves, search.with_assertion));
    if (search.register_cap) {
      text += fmt::format("    from a cap of {} registers: {}\n", *search.register_cap,
                          change_text(search.with_assertion, search.chosen));
    }
  }
  for (std::size_t at = 0; search.front.size() > 1 && at < search.front.size(); ++at) {
    text += fmt::format("    {:6} {}{}\n", at == 0 ? "front:" : "",
                        change_text(search.start, search.front[at]),
                        search.front[at] == search.chosen ? " (chosen)" : "");
  }
  return text;
}

std::string kernel_text(const KernelResult& kernel, const Terminal& terminal, bool complete) {
  std::string text = terminal.bold(short_kernel_name(kernel.name)) + ": ";
  if (kernel.could_not_be_judged)
    return text + "left, as it cannot be judged:\n" + kernel.skipped + "\n";
  if (!kernel.skipped.empty()) return text + "left, as " + kernel.skipped + "\n";
  text += kernel.changed ? terminal.paint(Style::green,
                                          fmt::format("{} {:.3f}x as fast",
                                                      kernel.has_launch ? "predicted" : "estimated",
                                                      kernel.speed_up()))
                         : "unchanged";
  text += "\n" + figures_text(kernel) + check_text(kernel, terminal);
  std::size_t calm = 0;
  std::string last;
  for (const BranchResult& branch : kernel.branches) {
    if (!branch.diverges && !complete) {
      ++calm;
      continue;
    }
    // Unrolling repeats a branch.
    std::string lines = branch_text(branch, terminal, complete);
    if (complete || lines != last) text += lines;
    last = std::move(lines);
  }
  if (calm > 0) {
    text += fmt::format("  {} not diverge\n", counted(calm, "branch does", "branches do"));
  }
  if (kernel.uniform_branches > 0) {
    text += fmt::format(
        "  {} {}\n", counted(kernel.uniform_branches, "uniform branch", "uniform branches"),
        kernel.marked_uniform ? fmt::format("marked bra.uni ({:.3f}x)", kernel.uniform_speed_up)
                              : "left unmarked, as bra.uni gains nothing");
  }
  if (!kernel.not_searched.empty())
    text += terminal.wrap("  ", "no schedules were searched: " + printable(kernel.not_searched));
  return kernel.search ? text + schedule_search_text(*kernel.search, terminal) : text;
}

}  // namespace

std::string optimization_report(std::span<const KernelResult> kernels, const model::Device& device,
                                const Terminal& terminal, bool complete) {
  std::string text;
  bool has_alignment = false;
  for (const KernelResult& kernel : kernels) {
    text += kernel_text(kernel, terminal, complete) + '\n';
    has_alignment |= std::ranges::any_of(kernel.branches, &BranchResult::fused);
  }
  if (has_alignment) {
    text += terminal.wrap("",
                          "In an alignment, = is merged as it is, ~ is merged with selected "
                          "operands, and | stays in its own arm.");
  }
  const std::string& validation = device.rates.validation;
  return text +
         terminal.wrap(
             "", fmt::format("{} of {} changed. Times and energies are predictions for the {}: {}.",
                             std::ranges::count_if(kernels, &KernelResult::changed),
                             counted(kernels.size(), "kernel"), device.product,
                             validation.empty() ? "not validated" : validation));
}

std::string optimization_note(const KernelResult& kernel, const model::Device& device) {
  const auto fused = std::ranges::count_if(kernel.branches, &BranchResult::fused);
  return fmt::format("{}: {} fused{}; estimated {:.2f}x as fast on the {}; not verified",
                     short_kernel_name(kernel.name), counted(fused, "branch", "branches"),
                     kernel.marked_uniform ? ", uniform branches marked" : "", kernel.speed_up(),
                     device.name);
}

}  // namespace lanewise::report
