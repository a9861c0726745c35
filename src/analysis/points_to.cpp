#include "analysis/points_to.hpp"

#include <fmt/format.h>

#include "ptx/opcodes.hpp"
#include "ptx/predicates.hpp"

namespace lanewise::analysis {
namespace {

constexpr std::size_t kMaxObjects = 16;  // for one value, so that a fact has a bounded height
constexpr Memories kExposed = 16;        // stands for PointsTo::exposed_
constexpr std::array kMemorySpaces{ptx::Space::global, ptx::Space::shared, ptx::Space::local,
                                   ptx::Space::constant};

Memories memory_of(ptx::Space space) {
  if (space == ptx::Space::local || space == ptx::Space::param) return kLocal;
  return is_shared(space) ? kShared : space == ptx::Space::constant ? kConstant : kGlobal;
}

}  // namespace

void Targets::add(const Targets& other) {
  memories |= other.memories;
  for (const Object& object : other.objects) {
    const auto at = std::ranges::lower_bound(objects, object);
    if (at == objects.end() || *at != object) objects.insert(at, object);
  }
  any_object |= other.any_object || objects.size() > kMaxObjects;
  if (any_object) objects.clear();
}

ptx::Space Targets::space() const {
  const auto* only = std::ranges::find(kMemorySpaces, memories, memory_of);
  return only != kMemorySpaces.end() ? *only : ptx::Space::generic;
}

std::string to_string(const Targets& targets, const ptx::Function& kernel) {
  std::vector<std::string_view> spaces;
  for (const ptx::Space space : kMemorySpaces) {
    if (targets.memories & memory_of(space)) spaces.push_back(name_of(space));
  }
  std::vector<std::string> names(targets.any_object ? 1 : 0, "any");
  for (const auto& [parameter, offset, variable] : targets.objects) {
    names.push_back(variable != nullptr ? variable->name : kernel.variables[parameter].name);
    if (offset != 0) names.back() += fmt::format("+{}", offset);
  }
  std::ranges::sort(names);
  return fmt::format("{}: {}", fmt::join(spaces, " "), fmt::join(names, ", "));
}

// What is known of any value. The least one is the null pointer.
struct PointsTo::Pointer {
  Targets base;  // of the pointers that it is computed from
  // Not 0 if it may be a mere number. Added to a base, that is an index; alone, it may be any
  // address in these memories.
  Memories as_number = 0;
  bool may_be_offset = false;    // 64 bits from the host or from memory need be no address
  bool moves_base = false;       // an address or a negated base: a sum with it can leave a memory
  bool is_divided = false;       // so a multiple of it may be the pointer again
  bool has_loaded_term = false;  // a narrow value from memory, which may be a shared address

  static Pointer number(Memories memories = kGlobal) { return {.as_number = memories}; }
  static Pointer unknown(Memories memories = kExposed) { return {{memories, true}, 0, true}; }

  bool is_address() const { return base.memories != 0 && as_number == 0 && !may_be_offset; }
  bool has_parameter() const {
    return std::ranges::count(base.objects, nullptr, &Object::variable) != 0;
  }
  bool operator==(const Pointer&) const = default;

  void add(const Pointer& other) {
    base.add(other.base);
    as_number |= other.as_number;
    may_be_offset |= other.may_be_offset;
    moves_base |= other.moves_base;
    is_divided |= other.is_divided;
    has_loaded_term |= other.has_loaded_term;
  }

  // As an address in one memory. The host knows none in shared or local memory, so there a
  // parameter is an offset from something else.
  Targets within(Memories memory) const {
    if (as_number != 0 || base.objects.empty() || (memory != kGlobal && has_parameter()))
      return {memory, true};
    return {memory, false, base.objects};
  }
};

// The value of one step's operands and results.
class PointsTo::Rules {
 public:
  Rules(const ptx::Module& module, const Dataflow<Pointer>& pointers, const CallContext& context,
        const Step& step)
      : module_(module),
        pointers_(pointers),
        context_(context),
        step_(step),
        code_(context.ssa.instruction_of(step)) {}

  Pointer read(const ptx::Operand& operand) const {
    using Kind = ptx::Operand::Kind;
    if (operand.kind == Kind::reg) return pointers_.read(context_, step_, operand.id);
    if (operand.kind == Kind::variable)
      return address_of(context_.ssa.function.variables[operand.id]);
    if (operand.kind == Kind::module_variable) return address_of(module_.variables[operand.id]);
    const bool is_null = operand.kind == Kind::integer && operand.value == 0 && is_wide();
    Pointer all = is_null || !operand.elements.empty() ? Pointer{} : Pointer::number();
    for (const ptx::Operand& element : operand.elements) all.add(read(element));
    return all;
  }

  Pointer result() const {
    using enum ptx::Opcode;
    if (code_.opcode == st) return source(1);
    if (code_.opcode == alloca) return {{kLocal, true}, 0, false, true};
    const ptx::Effects effects = effects_of(code_);
    if (effects.reads_memory || effects.convergent || code_.opcode == stacksave) return loaded();
    if (!writes_first_operand(code_)) return {};
    switch (code_.opcode) {
      case mov: return code_.operands[1].elements.empty() ? source(1) : from_parts(source(1));
      case cvt:
        return is_float(code_.type()) || bits_of(code_.type()) < 32 ? scrambled() : source(1);
      case cvta: return {source(1).within(memory_of(code_.space)), 0, false, true};
      case selp:
      case slct:
      case min:
      case max:
        return joined(code_.opcode == selp || code_.opcode == slct ? 3 : code_.operands.size());
      case add:
      case addc:
      case xor_: return sum(source(1), source(2));
      case or_: {
        const Pointer both = sum(source(1), source(2));
        return both.as_number & kExposed && !code_.operands[2].is_literal() ? from_parts(both)
                                                                            : both;
      }
      case bfi: return from_parts(scrambled());
      case and_:
        return code_.operands[2].is_literal() && keeps_high_bits() ? source(1) : scrambled();
      case sub:
      case subc: return difference();
      case neg:
      case not_: return negated(scrambled());
      case shl:
      case mul:
      case mul24: return product();
      case mad:
      case madc:
      case mad24: return sum(product(), source(3));
      case set:
      case setp: return Pointer::number();
      default: return scrambled();
    }
  }

 private:
  bool is_wide() const { return bits_of(code_.type()) >= 64 && !is_float(code_.type()); }
  Pointer source(unsigned position) const { return read(code_.operands[position]); }

  // A callee's parameter may be the caller's own variable.
  static Pointer address_of(const ptx::Variable& variable) {
    if (variable.space == ptx::Space::param) return {{kLocal, true}, 0, false, true};
    return {{memory_of(variable.space), false, {{.variable = &variable}}}, 0, false, true};
  }

  Pointer loaded() const {
    const bool from_host = loads_kernel_parameter(context_.ssa.function, code_);
    if (from_host && is_wide() && code_.vector_width() == 1 &&
        code_.operands[1].kind != ptx::Operand::Kind::reg)
      return {{kGlobal, false, {{code_.operands[1].id, code_.operands[1].value}}}, 0, true};
    const Memories memories = from_host ? kGlobal : kExposed;
    if (is_wide() || code_.type() == ptx::Type::none) return Pointer::unknown(memories);
    return {.as_number = memories, .has_loaded_term = !from_host};
  }

  Pointer joined(unsigned end) const {
    Pointer all;
    for (unsigned position = 1; position < end; ++position) all.add(source(position));
    return all;
  }

  // The parts of 64 bits may be those of any pointer.
  Pointer from_parts(Pointer parts) const {
    if (is_wide()) parts.add(Pointer::unknown(parts.as_number));
    return parts;
  }

  // Arithmetic that may leave a pointer, or only a number such as its misalignment.
  Pointer scrambled() const {
    using enum ptx::Opcode;
    Pointer all = joined(code_.operands.size());
    all.as_number |= all.base.memories | kGlobal;
    all.is_divided |= std::ranges::count(std::array{shr, shf, div, bfe}, code_.opcode) != 0 ||
                      code_.has(ptx::Modifier::hi);
    return all;
  }

  // A mask that aligns a pointer, or clears a tag above its address.
  bool keeps_high_bits() const {
    const std::uint64_t high = is_wide() ? 0xFFFF'FFFF'0000 : 0x00FF'0000;
    return (code_.operands[2].value & high) == high;
  }

  static Pointer sum(Pointer a, Pointer b) {
    for (Pointer* term : {&a, &b}) {
      if (*term == Pointer{}) *term = Pointer::number();
    }
    if (b.is_address()) std::swap(a, b);
    Pointer both = a;
    both.add(b);
    if (a.as_number == 0 || b.as_number == 0) both.as_number = 0;
    both.may_be_offset = !a.is_address() || b.moves_base;
    if (!both.may_be_offset) both.base.memories = a.base.memories;
    // One base may cancel the other, and leave what was taken for its offset.
    if (!a.moves_base || !b.moves_base) return both;
    if (both.base.any_object) both.base.memories |= kExposed;
    if (both.has_parameter()) both.base.memories |= kGlobal;
    if (both.has_loaded_term) both.as_number |= both.base.memories;
    return both;
  }

  static Pointer negated(Pointer value) {
    value.moves_base = value.may_be_offset = value.base.memories != 0;
    return value;
  }

  // What is left when an address is taken away is a number, which can lead back to either base.
  Pointer difference() const {
    const Pointer subtrahend = source(2);
    Pointer result = sum(source(1), negated(subtrahend));
    if (subtrahend.moves_base || source(1).as_number != 0) result.as_number |= result.base.memories;
    return result;
  }

  // A multiple of an element's size is an index, whatever it was computed from.
  Pointer product() const {
    constexpr std::int64_t kTagBits = 16;  // a longer shift may drop a pointer's tag
    const Pointer all = scrambled();
    const ptx::Operand& factor = code_.operands[2];
    const bool scales =
        factor.kind == ptx::Operand::Kind::integer &&
        (code_.opcode == ptx::Opcode::shl ? factor.value > 0 && factor.value < kTagBits
                                          : factor.value > 1 || factor.value < -1);
    if (scales && !all.is_divided) return Pointer::number(all.as_number);
    return factor.is_literal() && factor.value < 0 ? negated(all) : all;
  }

  const ptx::Module& module_;
  const Dataflow<Pointer>& pointers_;
  const CallContext& context_;
  const Step& step_;
  const ptx::Instruction& code_;
};

PointsTo::PointsTo(const ptx::Module& module, const CallContexts& contexts)
    : module_(module),
      pointers_(std::make_shared<Dataflow<Pointer>>(
          contexts, Pointer::unknown(),
          [&](const auto&... at) { return Rules(module, at...).result(); })) {
  for (const CallContext& context : contexts.all) {
    for (const ptx::Instruction& code : instructions_of(context.ssa.function)) {
      if (code.opcode == ptx::Opcode::cvta && !code.has(ptx::Modifier::to))
        exposed_ |= memory_of(code.space);
      if (runs_unknown_code(module, code)) exposed_ |= kShared | kLocal;
    }
  }
}

Targets PointsTo::of(const CallContext& context, const Step& step, const ptx::Operand& address,
                     ptx::Space space) const {
  const Pointer pointer = Rules(module_, *pointers_, context, step).read(address);
  if (space != ptx::Space::generic) return pointer.within(memory_of(space));
  Targets targets = pointer.base;
  if (pointer.as_number != 0) targets.add({pointer.as_number, true});
  if (targets.memories == 0 || (targets.memories & kExposed) != 0)
    targets = {Memories((targets.memories & ~kExposed) | exposed_), true};
  return targets;
}

}  // namespace lanewise::analysis
