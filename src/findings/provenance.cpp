#include "findings/provenance.hpp"

#include <algorithm>

#include "ptx/opcodes.hpp"
#include "ptx/predicates.hpp"

namespace lanewise::findings {
namespace {

using ptx::Instruction;
using ptx::Operand;

constexpr Provenance kUnknownProvenance{.thread = true, .extent = true, .unknown = true};

bool keeps_order(const Instruction& instruction) {
  using enum ptx::Opcode;
  switch (instruction.opcode) {
    case add:
    case sub:
    case mul:
    case mad:
    case mul24:
    case mad24:
    case div:
    case neg:
    case shl:
    case shr:
    case min:
    case max:
    case mov:
    case selp:
    case cvt:
    case cvta:
    case not_:
    case or_:  // compilers write 2 * i + 1 so
      return true;
    case and_:
    case xor_: return instruction.type() == ptx::Type::pred;
    case setp: return !instruction.has(ptx::Modifier::eq) && !instruction.has(ptx::Modifier::ne);
    default: return false;
  }
}

bool subtracts(const Instruction& instruction) {
  return instruction.opcode == ptx::Opcode::sub ||
         (instruction.opcode == ptx::Opcode::mad && instruction.operands[2].value < 0);
}

Provenance of_result(const analysis::Dataflow<Provenance>& values,
                     const analysis::CallContext& context, const analysis::Step& step) {
  using enum ptx::Special;
  const Instruction& instruction = context.ssa.instruction_of(step);
  Provenance result;
  unsigned terms_by_thread = 0;
  for (const analysis::Use& use : context.ssa.uses_of(step)) {
    const Provenance& term = values.read(context, step, use.cell);
    result.add(term);
    terms_by_thread += term.thread ? 1 : 0;
  }
  // Compilers write i % n as i - i / n * n.
  result.irregular |= terms_by_thread > 1 && subtracts(instruction);
  for (const Operand& operand : instruction.operands) {
    if (operand.kind != Operand::Kind::special) continue;
    const auto special = static_cast<ptx::Special>(operand.id);
    result.add(
        {.thread = varies_by_lane(special), .extent = special >= ctaid_x && special <= ctaid_z});
  }
  if (effects_of(instruction).reads_memory) {
    if (instruction.space == ptx::Space::param &&
        !loads_kernel_parameter(context.ssa.function, instruction))
      return kUnknownProvenance;
    const bool own =
        result.thread || instruction.space == ptx::Space::local || is_atomic(instruction);
    return {.thread = own, .extent = true, .data = own};
  }
  result.irregular |= result.thread && !keeps_order(instruction);
  return result;
}

}  // namespace

void Provenance::add(const Provenance& more) {
  *this = {thread || more.thread, extent || more.extent, data || more.data,
           irregular || more.irregular, unknown || more.unknown};
}

Provenances::Provenances(analysis::ModuleSsa& module, ptx::FunctionId kernel)
    : module_(module.module()) {
  try {
    contexts_ = module.contexts(kernel);
  } catch (const InputError&) {
    return;
  }
  values_.emplace(*contexts_, kUnknownProvenance, of_result);
}

Provenance Provenances::of(ptx::Place place, ptx::RegisterId reg) const {
  if (!values_) return kUnknownProvenance;
  Provenance all;
  contexts_->for_each_copy(place, [&](analysis::ContextId id, analysis::StepId step) {
    const analysis::CallContext& context = contexts_->all[id];
    all.add(values_->read(context, context.ssa.steps[step], reg));
  });
  return all;
}

ptx::Place Provenances::deciding_instruction(ptx::Place branch) const {
  using enum ptx::Opcode;
  std::vector<ptx::RegisterId> wanted = registers_read(instruction_at(module_, branch));
  bool combined = false;
  for (ptx::Place at = branch; at.instruction-- > 0 && wanted.size() == 1;) {
    const Instruction& instruction = instruction_at(module_, at);
    if (std::ranges::count(registers_written(instruction), wanted[0]) == 0) continue;
    const ptx::Opcode opcode = instruction.opcode;
    if (opcode == setp && combined) return at;
    if (opcode != and_ && opcode != or_ && opcode != not_) break;
    combined |= opcode != not_;
    wanted = registers_read(instruction);
    std::erase_if(wanted, [&](ptx::RegisterId id) {
      const Provenance provenance = of(at, id);
      return !provenance.thread || provenance.is_bounds_check();
    });
  }
  return branch;
}

}  // namespace lanewise::findings
