#include "analysis/storage.hpp"

#include <algorithm>
#include <limits>

#include "ptx/opcodes.hpp"

namespace lanewise::analysis {
namespace {

using ptx::Opcode;
using Kind = ptx::Operand::Kind;

constexpr std::int64_t kMaxFieldBytes = 16;

// The address of an ld.param or st.param that names its variable.
const ptx::Operand* named_parameter(const ptx::Instruction& instruction) {
  if (instruction.space != ptx::Space::param) return nullptr;
  if (instruction.opcode != Opcode::ld && instruction.opcode != Opcode::st) return nullptr;
  const ptx::Operand& address = instruction.operands[instruction.opcode == Opcode::ld ? 1 : 0];
  return address.kind == Kind::variable ? &address : nullptr;
}

std::tuple<std::uint32_t, std::int64_t, std::uint32_t> key_of(const ptx::Instruction& instruction,
                                                              unsigned index) {
  const ptx::Operand& address = *named_parameter(instruction);
  const unsigned bytes = ptx::bytes_of(instruction.type());
  return {address.id, static_cast<std::int32_t>(address.value) + std::int64_t{index * bytes},
          bytes};
}

}  // namespace

const Port* Port::source_among(std::span<const Port> sources) const {
  const auto found = std::ranges::find_if(sources, [&](const Port& source) {
    return position == source.position && offset == source.offset && bytes <= source.bytes;
  });
  return found == sources.end() ? nullptr : &*found;
}

Storage::Storage(const ptx::Function& function) : function_(function) {
  for (const ptx::Register& reg : function.registers) {
    widths_.push_back(std::clamp(ptx::bits_of(reg.type), 1U, 64U));
  }
  std::vector<bool> untracked(function.variables.size());
  for (const ptx::Operand& parameter : function.parameters) {
    if (parameter.kind == Kind::variable) untracked[parameter.id] = function.is_kernel;
  }
  for (const ptx::Instruction& instruction : instructions_of(function_)) {
    if (carry_ == ptx::kNone && instruction.has(ptx::Modifier::cc)) {
      carry_ = widths_.size();
      widths_.push_back(1);
    }
    if (named_parameter(instruction) != nullptr) {
      for (unsigned i = 0; i < instruction.vector_width(); ++i) fields_[key_of(instruction, i)];
      continue;
    }
    for (const ptx::Operand& operand : instruction.operands) {
      if (operand.kind == Kind::variable) untracked[operand.id] = true;
    }
  }
  std::erase_if(fields_, [&](const auto& field) { return untracked[std::get<0>(field.first)]; });
  for (auto& [key, cell] : fields_) {
    cell = widths_.size();
    widths_.push_back(std::min(std::get<2>(key) * 8, 64U));
  }
}

Cell Storage::field(const ptx::Instruction& instruction, unsigned index) const {
  if (named_parameter(instruction) == nullptr) return ptx::kNone;
  const auto found = fields_.find(key_of(instruction, index));
  return found == fields_.end() ? ptx::kNone : found->second;
}

std::vector<Port> Storage::ports(std::span<const ptx::Operand> list) const {
  std::vector<Port> result;
  for (std::uint32_t position = 0; position < list.size(); ++position) {
    const ptx::Operand& operand = list[position];
    if (operand.kind == Kind::variable) {
      auto field = fields_.lower_bound({operand.id, std::numeric_limits<std::int64_t>::min(), 0});
      for (; field != fields_.end() && std::get<0>(field->first) == operand.id; ++field) {
        const auto& [variable, offset, bytes] = field->first;
        result.push_back({position, offset, bytes, field->second});
      }
    }
    std::int64_t offset = 0;
    for (const ptx::Operand& element : ptx::elements_of(operand)) {
      if (element.kind != Kind::reg) break;
      const std::uint32_t bytes = ptx::bytes_of(function_.registers[element.id].type);
      result.push_back({position, offset, bytes, element.id});
      offset += bytes;
    }
  }
  return result;
}

void Storage::reads(const ptx::Instruction& instruction, std::vector<Cell>& cells) const {
  std::ranges::copy(registers_read(instruction), std::back_inserter(cells));
  if (instruction.opcode == Opcode::call) {
    for (const Port& port : ports(instruction.operands[2].elements)) {
      if (port.cell >= function_.registers.size()) cells.push_back(port.cell);
    }
  } else if (instruction.opcode == Opcode::ld && field(instruction, 0) != ptx::kNone) {
    for (unsigned i = 0; i < instruction.vector_width(); ++i)
      cells.push_back(field(instruction, i));
  } else if (carry_ != ptx::kNone && ptx::effects_of(instruction).reads_carry) {
    cells.push_back(carry_);
  }
}

void Storage::writes(const ptx::Instruction& instruction, std::vector<Cell>& cells) const {
  std::ranges::copy(registers_written(instruction), std::back_inserter(cells));
  if (instruction.opcode == Opcode::call) {
    for (const Port& port : ports(instruction.operands[0].elements)) {
      if (port.cell >= function_.registers.size()) cells.push_back(port.cell);
    }
  }
  if (instruction.opcode == Opcode::st && field(instruction, 0) != ptx::kNone) {
    // It also spoils the fields that overlap its own.
    const auto [variable, begin, bytes] = key_of(instruction, 0);
    const FieldKey end{variable, begin + bytes * instruction.vector_width(), 0};
    auto at = fields_.lower_bound({variable, begin - kMaxFieldBytes, 0});
    for (; at != fields_.end() && at->first < end; ++at) {
      if (std::get<1>(at->first) + std::get<2>(at->first) > begin) cells.push_back(at->second);
    }
  }
  if (carry_ != ptx::kNone &&
      (instruction.opcode == Opcode::call || instruction.has(ptx::Modifier::cc))) {
    cells.push_back(carry_);
  }
}

}  // namespace lanewise::analysis
