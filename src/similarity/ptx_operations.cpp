// What each PTX instruction does, in the terms of operations.def. The details agree with those of
// the SASS that ptxas usually makes of it, so that the two can be compared roughly.
#include <cctype>

#include "ptx/opcodes.hpp"
#include "ptx/predicates.hpp"
#include "similarity/hash.hpp"
#include "similarity/lifting.hpp"
#include "support/align.hpp"
#include "support/text.hpp"

namespace lanewise::similarity {
namespace {

using ptx::Modifier;
using ptx::Opcode;
using ptx::Space;
using ptx::Type;
using Kind = ptx::Operand::Kind;

Op access_op(Space space, bool loads) {
  switch (space) {
    case Space::global: return loads ? Op::load_global : Op::store_global;
    case Space::shared:
    case Space::shared_cluster: return loads ? Op::load_shared : Op::store_shared;
    case Space::local: return loads ? Op::load_local : Op::store_local;
    case Space::constant: return Op::load_constant;
    case Space::param: return Op::copy;
    default: return loads ? Op::load_generic : Op::store_generic;
  }
}

Op integer_op(const ptx::Instruction& instruction) {
  if (instruction.type() == Type::pred) return Op::predicate_logic;
  switch (instruction.opcode) {
    case Opcode::add:
    case Opcode::addc:
    case Opcode::sub:
    case Opcode::subc:
    case Opcode::neg:
    case Opcode::shl: return Op::linear;
    case Opcode::mul:
    case Opcode::mad:
    case Opcode::madc:
    case Opcode::mul24:
    case Opcode::mad24: {
      const bool scales = instruction.operands[2].is_literal() || instruction.has(Modifier::wide);
      return scales && !instruction.has(Modifier::hi) ? Op::linear : Op::multiply;
    }
    case Opcode::div:
    case Opcode::rem: return Op::divide;
    case Opcode::shr:
    case Opcode::shf:
    case Opcode::bfe: return Op::shift_right;
    case Opcode::min:
    case Opcode::max: return Op::min_max;
    case Opcode::abs:
    case Opcode::sad: return Op::absolute;
    case Opcode::popc:
    case Opcode::clz:
    case Opcode::bfind:
    case Opcode::brev: return Op::bit_count;
    case Opcode::prmt: return Op::permute;
    case Opcode::set:
    case Opcode::setp: return Op::compare;
    default: return Op::logic;
  }
}

Op floating_op(Opcode opcode, bool wide) {
  switch (opcode) {
    case Opcode::mul: return wide ? Op::double_multiply : Op::float_multiply;
    case Opcode::fma:
    case Opcode::mad: return wide ? Op::double_fma : Op::float_fma;
    case Opcode::set:
    case Opcode::setp:
    case Opcode::testp: return wide ? Op::double_compare : Op::float_compare;
    case Opcode::min:
    case Opcode::max: return Op::float_min_max;
    case Opcode::div: return Op::special_function;
    default: return wide ? Op::double_add : Op::float_add;
  }
}

Op op_of(const ptx::Instruction& instruction) {
  using Class = ptx::InstructionClass;
  const Opcode opcode = instruction.opcode;
  switch (ptx::class_of(instruction)) {
    case Class::integer: return integer_op(instruction);
    case Class::f32: return floating_op(opcode, false);
    case Class::f64: return floating_op(opcode, true);
    case Class::half: return Op::half;
    case Class::conversion:
      return is_float(instruction.types[0]) || is_float(instruction.types[1]) ? Op::convert
                                                                              : Op::copy;
    case Class::special_function: return Op::special_function;
    case Class::memory:
      if (opcode == Opcode::cp) return Op::async_copy;
      if (ptx::effects_of(instruction).reads_memory) return access_op(instruction.space, true);
      return ptx::effects_of(instruction).writes_memory ? access_op(instruction.space, false)
                                                        : Op::other;
    case Class::atomic: return Op::atomic;
    case Class::texture: return Op::texture;
    case Class::control:
      return opcode == Opcode::call ? Op::call : opcode == Opcode::trap ? Op::trap : Op::branch;
    case Class::synchronization:
      return opcode == Opcode::membar || opcode == Opcode::fence ? Op::fence : Op::barrier;
    case Class::warp_exchange:
      return opcode == Opcode::shfl || opcode == Opcode::redux ? Op::shuffle : Op::vote;
    case Class::move:
      return opcode == Opcode::selp || opcode == Opcode::slct ? Op::select : Op::copy;
    case Class::tensor: return Op::tensor;
    default: return Op::other;
  }
}

std::uint64_t hash_in_capitals(std::string_view word) {
  std::string capitals(word);
  for (char& letter : capitals) letter = std::toupper(static_cast<unsigned char>(letter));
  return hash_text(capitals);
}

class InstructionLifter {
 public:
  InstructionLifter(const ptx::Function& function, const ptx::Instruction& instruction,
                    Register first_register, FlowGraph& code, FlowBlock& block)
      : function_(function),
        instruction_(instruction),
        first_register_(first_register),
        code_(code),
        block_(block) {}

  void lift() {
    operation_.op = instruction_.space == Space::param ? Op::copy : op_of(instruction_);
    if (instruction_.guard) operation_.guard = first_register_ + instruction_.guard.predicate;
    operation_.guard_negated = instruction_.guard.negated;
    for (const ptx::RegisterId result : ptx::registers_written(instruction_)) {
      operation_.writes.push_back(first_register_ + result);
    }
    if (operation_.op != Op::call) {
      const std::size_t results = operation_.writes.empty() ? 0 : 1;
      for (const ptx::Operand& operand : std::span(instruction_.operands).subspan(results)) {
        for (const ptx::Operand& element : ptx::elements_of(operand)) add_input(element);
      }
    }
    if (operation_.op == Op::branch) {
      if (instruction_.guard) operation_.reads.push_back(operation_.guard);
      if (operation_.reads.empty()) return;
    }
    refine();
    block_.operations.push_back(std::move(operation_));
  }

 private:
  Register source(Op op, std::uint64_t detail) {
    return add_operand({.op = op, .detail = detail}, code_, block_);
  }

  Register read_variable(const ptx::Operand& operand) {
    if (!function_.is_kernel) return kNoRegister;
    std::uint64_t offset = 0;
    for (const ptx::Operand& parameter : function_.parameters) {
      const ptx::Variable& variable = function_.variables[parameter.id];
      offset = align_up(offset, std::max<std::uint64_t>(variable.alignment, 1));
      if (parameter.id == operand.id) return source(Op::parameter, offset + operand.value);
      offset += variable.size();
    }
    return kNoRegister;
  }

  void add_input(const ptx::Operand& operand) {
    Register read = kNoRegister;
    if (operand.kind == Kind::label || operand.kind == Kind::branch_targets) return;
    if (operand.kind == Kind::reg) read = first_register_ + operand.id;
    if (operand.kind == Kind::special) read = source(Op::special, operand.id);
    if (operand.kind == Kind::variable) read = read_variable(operand);
    operation_.reads.push_back(read);

    if (operand.address && instruction_.space != Space::param) {
      operation_.constants.push_back(static_cast<std::uint32_t>(operand.value));
    } else if (operand.kind == Kind::f64 && instruction_.type() == Type::f32) {
      operation_.constants.push_back(ptx::literal_bits(operand, Type::f32));
    } else if (operand.is_literal()) {
      operation_.constants.push_back(static_cast<std::uint32_t>(operand.value));
      if (operand.kind == Kind::f64)
        operation_.constants.push_back(static_cast<std::uint64_t>(operand.value) >> 32);
    }
  }

  void refine_comparison(const std::vector<std::string_view>& words) {
    operation_.variant = hash(instruction_.type());
    set_relation(operation_, words.size() > 1 ? words[1] : "");
  }

  void refine() {
    if (role_of(operation_.op) != Role::work || operation_.op == Op::branch) return;
    const std::string mnemonic = ptx::mnemonic(instruction_);
    const std::vector<std::string_view> words = split(mnemonic, '.');
    for (const std::string_view word : words) operation_.variant += hash_text(word);
    switch (operation_.op) {
      case Op::compare:
      case Op::float_compare:
      case Op::double_compare: refine_comparison(words); break;
      case Op::float_fma:
      case Op::double_fma:
        operation_.reads = {
            add_operand({.reads = {operation_.reads.at(0), operation_.reads.at(1)}}, code_, block_),
            operation_.reads.at(2)};
        operation_.ordered = true;
        break;
      case Op::convert: {
        const auto [to, from] = std::pair(instruction_.types[0], instruction_.types[1]);
        operation_.detail = hash(hash_text(!is_float(from) ? "I2F"
                                           : is_float(to)  ? "F2F"
                                                           : "F2I"),
                                 to == Type::f64 || from == Type::f64);
        break;
      }
      case Op::special_function:
      case Op::half:
      case Op::other: operation_.detail = hash_in_capitals(words[0]); break;
      case Op::shuffle:
        for (const std::string_view mode : {"up", "down", "bfly", "idx"}) {
          if (std::ranges::count(words, mode) > 0) operation_.detail = hash_in_capitals(mode);
        }
        break;
      case Op::atomic:
      case Op::load_constant: break;
      default:
        if (category_of(operation_.op) != Category::memory) break;
        operation_.ordered = true;
        operation_.detail = ptx::access_bytes(instruction_);
    }
  }

  const ptx::Function& function_;
  const ptx::Instruction& instruction_;
  Register first_register_;
  FlowGraph& code_;
  FlowBlock& block_;
  Operation operation_;
};

}  // namespace

void lift_instruction(const ptx::Function& function, const ptx::Instruction& instruction,
                      Register first_register, FlowGraph& code, FlowBlock& block) {
  InstructionLifter(function, instruction, first_register, code, block).lift();
}

}  // namespace lanewise::similarity
