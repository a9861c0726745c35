// What SASS instructions do to control flow and registers. NVIDIA documents only the opcodes'
// names, so the operand rules are those that its listings show.
#include "toolchain/sass.hpp"

#include <initializer_list>

namespace lanewise::toolchain {
namespace {

using Kind = SassOperand::Kind;

bool is_one_of(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, word) != words.end();
}

bool leaves_function(const SassInstruction& instruction) {
  return is_one_of(instruction.opcode, {"EXIT", "RET", "KILL"}) ||
         (instruction.opcode == "BPT" && instruction.has("TRAP"));
}

// Besides its guard, a jump may have a predicate operand, or depend on whether the warp is whole.
bool may_fall_through(const SassInstruction& instruction) {
  const auto is_condition = [](const SassOperand& operand) {
    return operand.kind == Kind::predicate && (operand.reg != kNoSassRegister || operand.negated);
  };
  return instruction.guard != kNoSassRegister || instruction.guard_negated ||
         instruction.has("DIV") || instruction.has("CONV") ||
         std::ranges::any_of(instruction.operands, is_condition);
}

// In 32-bit registers.
unsigned result_width(const SassInstruction& instruction) {
  const std::string& opcode = instruction.opcode;
  const auto is_wide_type = [](std::string_view modifier) {
    return is_one_of(modifier, {"F64", "S64", "U64"});
  };
  const auto has_wide = [&](char kind) {
    return std::ranges::any_of(instruction.modifiers, [&](std::string_view modifier) {
      return is_wide_type(modifier) && modifier.starts_with('F') == (kind == 'F');
    });
  };
  if (instruction.has("256")) return 8;
  if (instruction.has("128")) return 4;
  if (instruction.has("64") || instruction.has("WIDE")) return 2;
  if (is_one_of(opcode, {"DADD", "DMUL", "DFMA", "LEPC"})) return 2;
  if (opcode == "CS2R") return instruction.has("32") ? 1 : 2;
  if (opcode == "I2F" || opcode == "FRND") return has_wide('F') ? 2 : 1;
  if (opcode == "F2I") return has_wide('I') ? 2 : 1;
  if (opcode == "F2F")
    return !instruction.modifiers.empty() && instruction.modifiers[0] == "F64" ? 2 : 1;
  if (opcode.starts_with("ATOM")) return has_wide('F') || has_wide('I') ? 2 : 1;
  if (opcode == "LDSM") return instruction.has("4") ? 4 : instruction.has("2") ? 2 : 1;
  if (opcode == "HMMA") return instruction.has("F32") ? 4 : 2;
  if (opcode == "IMMA") return instruction.has("8816") ? 2 : 4;
  return opcode == "DMMA" ? 4 : 1;
}

}  // namespace

bool is_branch(const SassInstruction& instruction) {
  return is_one_of(instruction.opcode, {"BRA", "BRX", "BRXU", "JMP", "JMX", "JMXU"});
}

std::vector<SassBlock> find_blocks(const std::vector<SassInstruction>& instructions) {
  const auto ends_block = [](const SassInstruction& each) {
    return is_branch(each) || leaves_function(each);
  };
  std::vector<bool> starts_block(instructions.size() + 1);
  starts_block[0] = true;
  for (std::size_t index = 0; index < instructions.size(); ++index) {
    for (const std::uint32_t target : instructions[index].targets) starts_block[target] = true;
    if (ends_block(instructions[index])) starts_block[index + 1] = true;
  }

  std::vector<SassBlock> blocks;
  std::vector<graph::Node> block_of(instructions.size());
  for (std::uint32_t index = 0; index < instructions.size(); ++index) {
    if (starts_block[index]) blocks.push_back({.first = index});
    blocks.back().end = index + 1;
    block_of[index] = blocks.size() - 1;
  }

  for (SassBlock& block : blocks) {
    const SassInstruction& last = instructions[block.end - 1];
    const auto add_edge = [&](std::uint32_t instruction) {
      if (std::ranges::count(block.successors, block_of[instruction]) > 0) return;
      block.successors.push_back(block_of[instruction]);
    };
    if (is_branch(last)) std::ranges::for_each(last.targets, add_edge);
    block.leaves = leaves_function(last) || (is_branch(last) && last.targets.empty());
    if ((!ends_block(last) || may_fall_through(last)) && block.end < instructions.size()) {
      add_edge(block.end);
    }
  }
  return blocks;
}

std::size_t result_count(const SassInstruction& instruction) {
  const std::string& opcode = instruction.opcode;
  const std::vector<SassOperand>& operands = instruction.operands;
  if (is_branch(instruction) || leaves_function(instruction) ||
      is_one_of(opcode, {"CALL", "WARPSYNC", "BAR", "NANOSLEEP", "BREAK", "YIELD"})) {
    return 0;
  }
  const auto is = [&](std::size_t index, Kind kind) {
    return index < operands.size() && operands[index].kind == kind;
  };
  if (opcode.ends_with("SETP") || opcode.ends_with("PLOP3") || opcode == "HSETP2") {
    return std::min<std::size_t>(2, operands.size());
  }
  if (opcode == "FCHK" || opcode == "R2P") return std::min<std::size_t>(1, operands.size());
  if (opcode.starts_with("VOTE")) return operands.empty() ? 0 : operands.size() - 1;

  // Otherwise: predicates, a register (two for a texture), and predicates that take carries out.
  std::size_t count = 0;
  while (is(count, Kind::predicate)) ++count;
  if (!is(count, Kind::reg)) return count;
  ++count;
  if (is_one_of(opcode, {"TEX", "TLD", "TLD4", "TXD"}) && is(count, Kind::reg)) return count + 1;
  while (is(count, Kind::predicate) && count + 1 < operands.size()) ++count;
  return count;
}

std::vector<SassRegister> registers_written(const SassInstruction& instruction) {
  std::vector<SassRegister> written;
  if (instruction.opcode == "R2P" && !instruction.operands.empty()) {
    const SassOperand& mask = instruction.operands.back();
    for (unsigned bit = 0; bit < 7; ++bit) {
      if (mask.kind != Kind::integer || (mask.value >> bit & 1) != 0) {
        written.push_back(kPredicates + bit);
      }
    }
    return written;
  }
  for (std::size_t index = 0, count = result_count(instruction); index < count; ++index) {
    const SassOperand& result = instruction.operands[index];
    if (result.reg == kNoSassRegister) continue;
    const unsigned width = result.kind == Kind::reg ? result_width(instruction) : 1;
    for (unsigned part = 0; part < width; ++part) written.push_back(result.reg + part);
  }
  return written;
}

}  // namespace lanewise::toolchain
