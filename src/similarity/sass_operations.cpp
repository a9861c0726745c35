// What each SASS instruction does, in the terms of operations.def. ptxas spells one sum as IADD3,
// IMAD.IADD, VIADD, LEA or UIADD3, and a copy as MOV, IMAD.MOV or HFMA2, to balance the pipes of
// one chip. Those choices are undone here.
#include <bit>
#include <cmath>
#include <cstring>
#include <optional>

#include "sass/operands.hpp"
#include "similarity/hash.hpp"
#include "similarity/lifting.hpp"

namespace lanewise::similarity {
namespace {

using SassKind = sass::Operand::Kind;

std::optional<Op> op_of(sass::Opcode opcode) {
  using enum Op;
  static constexpr std::optional<Op> nothing;
  static constexpr std::optional<Op> kOps[] = {
#define OPCODE(name, pipe, latency, operands, path, effects, flops, operation) operation,
#include "sass/opcodes.def"
      other,  // Opcode::UNKNOWN
  };
  return kOps[static_cast<std::size_t>(opcode)];
}

std::optional<ptx::Special> special_of(std::string_view name) {
  using enum ptx::Special;
  constexpr std::pair<std::string_view, ptx::Special> kSpecials[] = {
      {"SR_TID.X", tid_x},     {"SR_TID.Y", tid_y},        {"SR_TID.Z", tid_z},
      {"SR_CTAID.X", ctaid_x}, {"SR_CTAID.Y", ctaid_y},    {"SR_CTAID.Z", ctaid_z},
      {"SR_LANEID", laneid},   {"SR_LTMASK", lanemask_lt}, {"SR_CLOCKLO", clock}};
  for (const auto& [spelling, special] : kSpecials) {
    if (name == spelling) return special;
  }
  return std::nullopt;
}

// The block's and the grid's sizes lead constant bank 0, or from sm_100 on precede the parameters.
std::optional<ptx::Special> launch_size_at(std::int64_t offset, std::uint32_t parameter_offset) {
  using enum ptx::Special;
  constexpr ptx::Special kSizes[] = {ntid_x, ntid_y, ntid_z, nctaid_x, nctaid_y, nctaid_z};
  constexpr std::int64_t kLateSizes = 0x360;
  const std::int64_t word = (offset - (parameter_offset > kLateSizes ? kLateSizes : 0)) / 4;
  return word >= 0 && word < std::ssize(kSizes) ? std::optional(kSizes[word]) : std::nullopt;
}

std::uint64_t half_bits(double value) {
  const std::uint64_t sign = std::signbit(value) ? 0x8000 : 0;
  if (!std::isfinite(value)) return sign | 0x7C00;
  const int exponent = std::max(std::ilogb(value), -14);
  return sign |
         (((exponent + 14) << 10) + std::llround(std::ldexp(std::abs(value), 10 - exponent)));
}

class SassInstructionLifter {
 public:
  SassInstructionLifter(const sass::Kernel& kernel, const sass::Instruction& instruction,
                        FlowGraph& code, FlowBlock& block)
      : kernel_(kernel),
        instruction_(instruction),
        inputs_(sources(instruction)),
        code_(code),
        block_(block) {}

  void lift(Op op) {
    operation_.op = op;
    if (instruction_.guard != sass::kNoRegister) operation_.guard = instruction_.guard;
    operation_.guard_negated = instruction_.guard_negated;
    for (const sass::Register result : registers_written(instruction_)) {
      operation_.writes.push_back(result);
    }
    if (op == Op::branch) return lift_branch();
    if (op == Op::copy && operation_.writes.size() > 1 && inputs_.size() == 1)
      return lift_wide_copy();
    if (op != Op::call) {
      for (const sass::Operand& input : inputs_) add_input(input);
    }
    refine();
    block_.operations.push_back(std::move(operation_));
  }

 private:
  bool has(const auto&... any_modifier) const { return instruction_.has(any_modifier...); }

  bool is_zero(std::size_t input) const {
    return input < inputs_.size() && inputs_[input].is_zero();
  }

  // A hash of those of the named modifiers that the instruction has, in its own order.
  std::uint64_t modifiers(std::initializer_list<std::string_view> names) const {
    std::uint64_t state = 0;
    for (const std::string& modifier : instruction_.modifiers) {
      if (std::ranges::find(names, modifier) != names.end())
        state = hash(state, hash_text(modifier));
    }
    return state;
  }

  std::string_view first_modifier() const {
    return instruction_.modifiers.empty() ? std::string_view() : instruction_.modifiers[0];
  }

  Register source(Op op, std::uint64_t detail) {
    return add_operand({.op = op, .detail = detail}, code_, block_);
  }

  Register sum_of(const sass::Operand& address) {
    if (address.uniform == sass::kNoRegister) {
      return address.reg == sass::kNoRegister ? kNoRegister : address.reg;
    }
    if (address.reg == sass::kNoRegister) return address.uniform;
    return add_operand({.reads = {address.reg, address.uniform}}, code_, block_);
  }

  void add_literals(std::int64_t offset, int words) {
    for (std::uint64_t at = offset;
         words-- > 0 && at < kernel_.literals.size() && kernel_.literals.size() - at >= 4;
         at += 4) {
      std::uint32_t word = 0;
      std::memcpy(&word, &kernel_.literals[at], sizeof word);
      operation_.constants.push_back(word);
    }
  }

  Register read_constant(const sass::Operand& operand) {
    constexpr unsigned kUserBank = 3;
    const Register index = sum_of(operand);
    if (operand.bank == kUserBank || index != kNoRegister) {
      return add_operand({.op = Op::load_constant, .reads = {index}}, code_, block_);
    }
    if (operand.bank == sass::kLiteralBank) add_literals(operand.value, is_double() ? 2 : 1);
    if (operand.bank != 0) return kNoRegister;
    if (kernel_.parameter_offset != 0 && operand.value >= kernel_.parameter_offset) {
      return source(Op::parameter, operand.value - kernel_.parameter_offset);
    }
    const auto size = launch_size_at(operand.value, kernel_.parameter_offset);
    return size ? source(Op::special, static_cast<std::uint64_t>(*size)) : kNoRegister;
  }

  bool is_double() const { return instruction_.info().pipe == sass::Pipe::fp64; }

  void add_input(const sass::Operand& operand) {
    Register read = kNoRegister;
    switch (operand.kind) {
      case SassKind::reg:
      case SassKind::predicate: read = sum_of(operand); break;
      case SassKind::constant: read = read_constant(operand); break;
      case SassKind::address:
        read = sum_of(operand);
        operation_.constants.push_back(static_cast<std::uint32_t>(operand.value));
        break;
      case SassKind::integer:
        operation_.constants.push_back(static_cast<std::uint32_t>(operand.value));
        break;
      case SassKind::real:
        operation_.constants.push_back(
            is_double() ? std::bit_cast<std::uint64_t>(operand.real) >> 32
                        : std::bit_cast<std::uint32_t>(static_cast<float>(operand.real)));
        break;
      case SassKind::special:
        if (const auto special = special_of(operand.text)) {
          read = source(Op::special, static_cast<std::uint64_t>(*special));
        }
        break;
      default: return;
    }
    operation_.reads.push_back(read);
  }

  // Word by word, since LDC.64 fetches two parameters as often as one pointer.
  void lift_wide_copy() {
    sass::Operand word = inputs_[0];
    const Operation whole = operation_;
    for (const Register result : whole.writes) {
      operation_ = whole;
      operation_.writes = {result};
      add_input(word);
      block_.operations.push_back(operation_);
      if (word.kind == SassKind::constant) word.value += 4;
      if (word.kind == SassKind::integer) word.value >>= 32;
    }
  }

  void lift_branch() {
    if (has("DIV", "CONV")) return;
    if (operation_.guard != kNoRegister) operation_.reads.push_back(operation_.guard);
    for (const sass::Operand& input : inputs_) {
      const bool decides = input.kind == SassKind::predicate || !instruction_.is(sass::Opcode::RET);
      if (decides && input.reg != sass::kNoRegister) operation_.reads.push_back(input.reg);
    }
    if (!operation_.reads.empty()) block_.operations.push_back(std::move(operation_));
  }

  // The upper half of a 64-bit sum follows from the lower.
  void become_sum() {
    operation_.op = Op::linear;
    operation_.detail = has("X") ? 1 : 0;
  }

  void refine_multiply() {
    const bool by_constant = inputs_.size() >= 2 && inputs_[1].kind == SassKind::integer;
    if (has("MOV") || is_zero(0) || is_zero(1)) {
      operation_.op = Op::copy;
      if (has("X") || (inputs_.size() >= 3 && inputs_[2].negated)) become_sum();
    } else if (has("HI")) {
      operation_.detail = modifiers({"HI"});
    } else if (by_constant || has("WIDE")) {
      become_sum();
    }
  }

  void refine_logic() {
    if (!has("LUT") || operation_.constants.empty()) return;
    operation_.variant = operation_.constants.back();  // the truth table
    operation_.constants.pop_back();
  }

  void refine_half() {
    if (is_zero(0) && inputs_.size() == 4 && inputs_[2].kind == SassKind::real) {
      operation_.op = Op::copy;
      operation_.constants = {half_bits(inputs_[2].real) << 16 | half_bits(inputs_[3].real)};
    } else if (has("F32")) {
      operation_.op = Op::convert;
    } else {
      operation_.detail = hash_text(instruction_.name);
    }
  }

  void refine_conversion() {
    // I2FP.F32.S32 is I2F, whose types go without saying when they are 32 bits and signed.
    operation_.detail =
        hash(hash_text(std::string_view(instruction_.name).substr(0, 3)), has("F64"));
    operation_.variant = modifiers({"F16", "BF16", "U8", "S8", "U16", "S16", "U32", "U64", "S64",
                                    "RP", "RM", "RZ", "TRUNC", "FLOOR", "CEIL"});
  }

  void refine_arithmetic() {
    bool product_negated = false;
    for (const sass::Operand& input : inputs_.first(std::min<std::size_t>(2, inputs_.size()))) {
      product_negated ^= input.negated;
    }
    operation_.variant = hash(product_negated, inputs_.size() > 2 && inputs_[2].negated,
                              std::ranges::count(inputs_, true, &sass::Operand::absolute),
                              modifiers({"FTZ", "SAT", "RM", "RP", "RZ"}));
    if (operation_.reads.size() == 3) {
      // The factors commute with each other, but not with the addend.
      operation_.reads = {
          add_operand({.reads = {operation_.reads[0], operation_.reads[1]}}, code_, block_),
          operation_.reads[2]};
      operation_.ordered = true;
    }
  }

  void refine_access() {
    operation_.ordered = true;
    operation_.detail = has("256")          ? 32
                        : has("128")        ? 16
                        : has("64")         ? 8
                        : has("U16", "S16") ? 2
                        : has("U8", "S8")   ? 1
                                            : 4;
    operation_.variant = modifiers({"S8", "S16", "CONSTANT", "STRONG"});
  }

  void refine() {
    switch (operation_.op) {
      case Op::linear: become_sum(); break;
      case Op::predicate_logic: operation_.constants.clear(); break;
      case Op::multiply: refine_multiply(); break;
      case Op::shift_right:
        if (has("L") && !has("W")) become_sum();
        if (has("R")) operation_.variant = modifiers({"S32", "U32", "S64", "U64"});
        break;
      case Op::logic: refine_logic(); break;
      case Op::compare:
        operation_.detail = has("EX") ? 1 : 0;
        operation_.variant = modifiers({"U32"});
        [[fallthrough]];
      case Op::float_compare:
      case Op::double_compare: set_relation(operation_, first_modifier()); break;
      case Op::float_add:
      case Op::float_multiply:
      case Op::float_fma:
      case Op::double_add:
      case Op::double_multiply:
      case Op::double_fma: refine_arithmetic(); break;
      case Op::half: refine_half(); break;
      case Op::convert: refine_conversion(); break;
      case Op::special_function:
      case Op::shuffle: operation_.detail = hash_text(first_modifier()); break;
      case Op::atomic:
        operation_.variant =
            modifiers({"MIN", "MAX", "INC", "DEC", "AND", "OR", "XOR", "EXCH", "CAS"});
        break;
      case Op::other: operation_.detail = hash_text(instruction_.name); break;
      default:
        if (category_of(operation_.op) == Category::memory) refine_access();
    }
  }

  const sass::Kernel& kernel_;
  const sass::Instruction& instruction_;
  std::span<const sass::Operand> inputs_;
  FlowGraph& code_;
  FlowBlock& block_;
  Operation operation_;
};

}  // namespace

void lift_instruction(const sass::Kernel& kernel, const sass::Instruction& instruction,
                      FlowGraph& code, FlowBlock& block) {
  const bool never_runs = instruction.guard == sass::kNoRegister && instruction.guard_negated;
  const std::optional<Op> op = op_of(instruction.opcode);
  if (op && !never_runs) SassInstructionLifter(kernel, instruction, code, block).lift(*op);
}

}  // namespace lanewise::similarity
