#include "findings/static_notes.hpp"

#include <fmt/core.h>

namespace lanewise::findings {
namespace {

using analysis::Link;
using analysis::Reason;

constexpr std::size_t kMaxNotes = 5;

std::string special_name(const ptx::Instruction& instruction) {
  for (const ptx::Operand& operand : instruction.operands) {
    for (const ptx::Operand& element : ptx::elements_of(operand)) {
      if (element.kind != ptx::Operand::Kind::special) continue;
      const std::string name(ptx::name_of(static_cast<ptx::Special>(element.id)));
      return name.starts_with("%tid") ? "threadIdx" + name.substr(4) : name;
    }
  }
  return "the address of a local variable";
}

std::string wording(const Link& link, const ptx::Instruction& instruction, bool loses_stride) {
  const auto mnemonic = [&] { return ptx::mnemonic(instruction); };
  switch (link.reason) {
    case Reason::special_register: return special_name(instruction) + " differs between threads";
    case Reason::per_lane_result: return mnemonic() + " can give each thread another result";
    case Reason::local_memory: return "this reads local memory, of which each thread has its own";
    case Reason::generic_memory:
      return "this pointer may lead to local memory, of which each thread has its own";
    case Reason::volatile_memory: return "this volatile load can see another value in each thread";
    case Reason::unknown_instruction:
      return fmt::format("the instruction {} is unknown, so its result counts as divergent",
                         mnemonic());
    case Reason::unknown_callee: return "the function called here is unknown, and so is its result";
    case Reason::undefined: return "this may read a value that was never set";
    case Reason::address: return "each thread loads from another address";
    case Reason::argument: return "it is passed to this function";
    case Reason::result: return "it is returned from this call";
    case Reason::branch: return "threads take different ways at this branch";
    case Reason::join: return "this uses a value that depends on the way taken";
    case Reason::guard: return "so only some threads execute this assignment";
    case Reason::loop_exit:
      return "this uses a value from that loop, which threads leave in different iterations";
    case Reason::mixed:
      return "so threads can get here together from different iterations or calls";
    case Reason::staggered:
      return "so threads can get here at different times, and see different values";
    case Reason::operand: break;
  }
  if (loses_stride) return mnemonic() + " leaves no fixed step from thread to thread";
  if (link.value.is_divergent()) return "this value depends on it";
  analysis::Value formula = link.value;
  formula.bits = formula.width;  // a reader need not hear of wrap-around
  return "this value is " + analysis::to_string(formula);
}

// A link that gets a note. A plain one only passes a value on.
struct Stop {
  const Link* link;
  Location where;
  bool loses_stride;
  bool is_plain;
};

std::vector<Stop> stops_of(const analysis::Explanation& explanation, const ptx::Place& subject,
                           const LineOf& line_of) {
  const std::vector<Link>& links = explanation.links;
  const Location& subject_line = line_of(subject);
  std::vector<Stop> stops;
  for (std::size_t i = 0; i < links.size(); ++i) {
    const Link& link = links[i];
    if (link.reason == Reason::branch && link.site == subject && i + 1 == links.size()) break;
    const bool follows = i > (explanation.abridged ? 1 : 0);
    const bool loses_stride = follows && link.value.is_divergent() && link.value.width > 1 &&
                              !links[i - 1].value.is_divergent();
    const bool is_plain = link.reason == Reason::operand && !loses_stride && !stops.empty();
    const Location& where = line_of(link.site);
    const bool same_line = !stops.empty() && where == stops.back().where;
    if (is_plain && (same_line || where == subject_line)) continue;
    if (same_line && (stops.back().is_plain || stops.back().link->reason == link.reason))
      stops.pop_back();
    stops.push_back({&link, where, loses_stride, is_plain});
  }
  return stops;
}

}  // namespace

std::vector<Note> notes_of(const ptx::Module& module, const analysis::Explanation& explanation,
                           const ptx::Place& subject, const LineOf& line_of) {
  std::vector<Stop> stops = stops_of(explanation, subject, line_of);
  if (stops.size() > kMaxNotes)
    std::erase_if(stops, [](const Stop& stop) { return stop.is_plain; });
  const bool too_long = stops.size() > kMaxNotes;
  if (too_long) stops.erase(stops.begin() + 1, stops.end() - (kMaxNotes - 1));
  std::vector<Note> notes;
  for (Stop& stop : stops) {
    const ptx::Instruction& instruction = ptx::instruction_at(module, stop.link->site);
    const bool follows_gap = notes.size() == 1 && (too_long || explanation.abridged);
    notes.push_back(
        {std::move(stop.where), (follows_gap ? "after more steps, " : "") +
                                    wording(*stop.link, instruction, stop.loses_stride)});
  }
  return notes;
}

}  // namespace lanewise::findings
