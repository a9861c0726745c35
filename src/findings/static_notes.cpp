#include "findings/static_notes.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace lanewise::findings {
namespace {

using analysis::Link;
using analysis::Reason;

constexpr std::size_t kMaxNotes = 6;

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
  const std::string mnemonic = ptx::mnemonic(instruction);
  switch (link.reason) {
    case Reason::special_register: return special_name(instruction) + " differs between threads";
    case Reason::per_lane_result: return mnemonic + " can give each thread another result";
    case Reason::local_memory: return "this reads local memory, of which each thread has its own";
    case Reason::generic_memory:
      return "this pointer may lead to local memory, of which each thread has its own";
    case Reason::volatile_memory: return "this volatile load can see another value in each thread";
    case Reason::unknown_instruction:
      return fmt::format("the instruction {} is unknown, so its result counts as divergent",
                         mnemonic);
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
  if (loses_stride) return mnemonic + " leaves no fixed step from thread to thread";
  return link.value.is_divergent() ? "this value depends on it"
                                   : "this value is " + analysis::to_string(link.value);
}

}  // namespace

std::vector<Note> notes_of(const ptx::Module& module, const analysis::Explanation& explanation,
                           const analysis::Site& subject, const LineOf& line_of) {
  const std::vector<Link>& links = explanation.links;
  const Location subject_line = line_of(subject);
  std::vector<Note> notes;
  for (std::size_t i = 0; i < links.size(); ++i) {
    const Link& link = links[i];
    if (link.reason == Reason::branch && link.site == subject && i + 1 == links.size()) break;
    const bool follows = i > (explanation.abridged ? 1 : 0);
    const bool loses_stride = follows && link.value.is_divergent() && link.value.width > 1 &&
                              !links[i - 1].value.is_divergent();
    const Location where = line_of(link.site);
    const bool is_plain = link.reason == Reason::operand && !loses_stride && !notes.empty();
    if (is_plain && (where == notes.back().where || where == subject_line)) continue;
    Note note{where, wording(link, analysis::instruction_at(module, link.site), loses_stride)};
    if (notes.empty() || note != notes.back()) notes.push_back(std::move(note));
  }
  if (notes.size() > kMaxNotes)
    notes.erase(notes.begin() + 1, notes.end() - (kMaxNotes - 1));
  else if (!explanation.abridged)
    return notes;
  if (notes.size() > 1) notes[1].text = "after more steps, " + notes[1].text;
  return notes;
}

}  // namespace lanewise::findings
