#include "analysis/contraction.hpp"

#include <algorithm>
#include <optional>

#include "analysis/holds.hpp"
#include "analysis/ssa.hpp"
#include "ptx/opcodes.hpp"
#include "ptx/predicates.hpp"

namespace lanewise::analysis {
namespace {

using ptx::Instruction;
using ptx::kNone;
using ptx::Modifier;
using ptx::Opcode;
using ptx::Operand;
using ptx::Type;

bool is_unrounded(const Instruction& instruction) {
  using enum Modifier;
  return ptx::is_float(instruction.type()) && instruction.types[1] == Type::none &&
         std::ranges::none_of(std::array{rn, rz, rm, rp},
                              [&](Modifier modifier) { return instruction.has(modifier); });
}

// Whether ptxas puts a routine with branches in its place, which it does before it drops dead code.
bool is_long_division(const Instruction& instruction) {
  if (instruction.opcode != Opcode::div && instruction.opcode != Opcode::rem) return false;
  return ptx::is_float(instruction.type()) ? !is_unrounded(instruction)
                                           : ptx::bits_of(instruction.type()) != 32;
}

bool is_full_fence(const Instruction& instruction) {
  using enum Modifier;
  return std::ranges::none_of(std::array{proxy, acquire, release},
                              [&](Modifier modifier) { return instruction.has(modifier); });
}

// Before sm_90, these need a branch wherever the lanes may have diverged.
bool synchronizes_lanes(const Instruction& instruction) {
  if (!instruction.has(Modifier::sync)) return false;
  if (instruction.opcode == Opcode::bar) return instruction.has(Modifier::warp);
  if (instruction.opcode == Opcode::barrier) return !instruction.has(Modifier::aligned);
  return ptx::class_of(instruction) == ptx::InstructionClass::warp_exchange;
}

// The bits of 1 in every element, and those of the signs.
std::pair<std::uint64_t, std::uint64_t> one_and_sign(Type type) {
  switch (type) {
    case Type::f16: return {0x3C00, 0x8000};
    case Type::bf16: return {0x3F80, 0x8000};
    case Type::f16x2: return {0x3C003C00, 0x80008000};
    case Type::bf16x2: return {0x3F803F80, 0x80008000};
    case Type::f32: return {0x3F800000, 0x80000000};
    case Type::f32x2: return {0x3F8000003F800000, 0x8000000080000000};
    default: return {0x3FF0000000000000, 0x8000000000000000};
  }
}

// What ptxas knows of a value.
struct Fact {
  bool is_constant = false;           // an FMA can name it, so it needs no register
  bool is_folded = false;             // ptxas works it out
  std::optional<std::uint64_t> bits;  // of a literal
  std::uint32_t product = kNone;      // that it is a copy of,
  bool negated = false;               // or the negative
  bool varies = false;                // between lanes, without going round a loop
};

struct Product {
  StepId step = 0;
  std::uint32_t block = 0;  // of ptxas's
  bool has_constant_factor = false;
  unsigned uses = 0;
  unsigned contracted = 0;
  bool is_needed = false;  // rounded, by something that is no FMA of its own
};

struct Sum {
  StepId step = 0;
  std::array<Fact, 2> terms;
};

class Finder {
 public:
  Finder(const ptx::Module& module, ptx::FunctionId function)
      : function_(function),
        architecture_(module.architecture),
        ssa_(module, module.functions[function]) {}

  std::vector<Contraction> run() && {
    follow_products();
    // A product with one use has the first claim on a sum, unless it is a packed one.
    for (const bool only_single : {true, false}) {
      for (Sum& sum : sums_) contract(sum, only_single);
    }
    std::vector<unsigned> definitions(ssa_.storage.size());
    for (const Definition& definition : ssa_.definitions) {
      if (definition.cell != kNone) ++definitions[definition.cell];
    }
    for (Contraction& contraction : contractions_) {
      const Product& product = products_[chosen_[&contraction - contractions_.data()]];
      contraction.is_absorbed = product.contracted == product.uses;
      const Step& step = ssa_.steps[product.step];
      const std::span factors = std::span(ssa_.instruction_of(step).operands).subspan(1);
      std::ranges::transform(factors, contraction.factor_stays.begin(), [&](const Operand& factor) {
        return factor.kind != Operand::Kind::reg ||
               (definitions[factor.id] == 1 && ssa_.read_by(step, factor.id) != kUndefined);
      });
    }
    return std::move(contractions_);
  }

 private:
  // ptxas drops dead code first, so a use there does not count.
  std::vector<bool> find_live_steps() const {
    std::vector<bool> live(ssa_.steps.size());
    std::vector<StepId> work;
    for (StepId id = 0; id < live.size(); ++id) {
      const Step& step = ssa_.steps[id];
      bool is_root = step.kind == StepKind::result;
      if (step.kind == StepKind::instruction) {
        ptx::Effects effects = ptx::effects_of(ssa_.instruction_of(step));
        effects.reads_memory = false;
        is_root = !effects.is_pure();
      }
      if (is_root) work.push_back(id);
    }
    while (!work.empty()) {
      const StepId id = work.back();
      work.pop_back();
      if (live[id]) continue;
      live[id] = true;
      for (const Use& use : ssa_.uses_of(ssa_.steps[id]))
        work.push_back(ssa_.definitions[use.definition].step);
    }
    return live;
  }

  void follow_products() {
    const std::vector<bool> live = find_live_steps();
    const FlowGraph& flow = ssa_.flow;
    facts_.resize(ssa_.definitions.size());
    std::vector<std::uint32_t> last_block(flow.nodes.size());
    std::vector<Node> diverged_until(flow.nodes.size());
    std::vector<StepId> others;
    std::uint32_t blocks = 0;
    for (Node node = 0; node < flow.nodes.size(); ++node) {
      const std::vector<Node>& from = flow.predecessors[node];
      const bool continues = from.size() == 1 && flow.successors[from[0]].size() == 1 &&
                             !flow.nodes[from[0]].exits_early;
      std::uint32_t block = continues ? last_block[from[0]] : ++blocks;
      Node& rejoin = diverged_until[node];
      for (const Node before : from) rejoin = std::max(rejoin, diverged_until[before]);
      for (const StepId id : ssa_.steps_in(node)) {
        const Step& step = ssa_.steps[id];
        if (step.kind != StepKind::instruction) {
          for (DefinitionId made = step.definitions_begin; made < step.definitions_end; ++made)
            facts_[made].varies = varies(step);
          if (live[id]) others.push_back(id);
          continue;
        }
        const Instruction& instruction = ssa_.instruction_of(step);
        if (is_long_division(instruction) || (live[id] && splits_block(step, rejoin > node)))
          block = ++blocks;
        if (!live[id]) continue;
        if (leaves_diverged(step)) rejoin = kNoNode;
        const bool branches =
            instruction.opcode == Opcode::bra || instruction.opcode == Opcode::brx;
        if (branches && flow.successors[node].size() > 1 && varies(step))
          rejoin = std::max(rejoin, flow.nodes[node].rejoin);
        if (!follow(id, block)) others.push_back(id);
      }
      last_block[node] = block;
    }
    for (const StepId id : others) {
      for (const Use& use : ssa_.uses_of(ssa_.steps[id])) {
        const std::uint32_t product = facts_[use.definition].product;
        if (product != kNone) products_[product].is_needed = true;
      }
    }
  }

  // On sm_8x, ptxas takes a mask that differs between lanes to split the warp for good.
  bool leaves_diverged(const Step& step) const {
    const Instruction& instruction = ssa_.instruction_of(step);
    return architecture_ / 10 == 8 && synchronizes_lanes(instruction) &&
           instruction.opcode != Opcode::barrier &&
           fact_of(step, instruction.operands.back()).varies;
  }

  // Whether ptxas starts a new basic block here, as it does where it expands into a branch.
  bool splits_block(const Step& step, bool may_be_diverged) const {
    const Instruction& instruction = ssa_.instruction_of(step);
    if (instruction.opcode == Opcode::bra) return false;
    ptx::Effects effects = ptx::effects_of(instruction);
    effects.reads_carry = effects.writes_carry = false;
    if (instruction.guard && !effects.is_pure()) return true;

    const auto source = [&](unsigned at) { return fact_of(step, instruction.operands[at]); };
    if (synchronizes_lanes(instruction))
      return architecture_ < 90 && (may_be_diverged || leaves_diverged(step));
    const bool is_wide = ptx::bits_of(instruction.type()) == 64;
    switch (instruction.opcode) {
      case Opcode::call:
      case Opcode::brkpt:
      case Opcode::pmevent: return true;
      case Opcode::membar:
      case Opcode::fence: return is_full_fence(instruction);
      case Opcode::div:
        return instruction.type() == Type::s32 && source(2).bits != 0 && !folds(step);
      case Opcode::rem:
        return instruction.type() == Type::s32 && source(2).bits != 0 && !source(1).is_folded;
      case Opcode::rcp:
      case Opcode::sqrt:
        return !is_unrounded(instruction) &&
               (!folds(step) || (is_wide && !instruction.has(Modifier::rn)));
      case Opcode::rsqrt: return is_wide && !instruction.has(Modifier::ftz) && !folds(step);
      case Opcode::bfind: return is_wide && !folds(step);
      case Opcode::mma: return architecture_ >= 80 && instruction.has(Modifier::m8n8k4) && !is_wide;
      case Opcode::atom:
      case Opcode::red:
        return architecture_ < 90 &&
               (instruction.has(Modifier::release) || instruction.has(Modifier::acq_rel));
      default: return false;
    }
  }

  Fact fact_of(const Step& step, const Operand& operand) const {
    if (operand.is_literal())
      return {true, true, ptx::literal_bits(operand, ssa_.instruction_of(step).type())};
    if (operand.kind == Operand::Kind::reg) return facts_[ssa_.read_by(step, operand.id)];
    return {.varies = operand.kind == Operand::Kind::special &&
                      ptx::varies_by_lane(static_cast<ptx::Special>(operand.id))};
  }

  bool varies(const Step& step) const {
    if (step.kind == StepKind::instruction) {
      const Instruction& instruction = ssa_.instruction_of(step);
      const ptx::DivergenceRule rule = ptx::divergence_rule(instruction);
      if (rule == ptx::DivergenceRule::uniform) return false;
      if (rule == ptx::DivergenceRule::always) return true;
      for (const Operand& operand : instruction.operands) {
        if (operand.kind == Operand::Kind::special && fact_of(step, operand).varies) return true;
      }
    }
    return std::ranges::any_of(ssa_.uses_of(step),
                               [&](const Use& use) { return facts_[use.definition].varies; });
  }

  // False if the instruction needs whatever products it reads rounded.
  bool follow(StepId id, std::uint32_t block) {
    const Step& step = ssa_.steps[id];
    const Instruction& instruction = ssa_.instruction_of(step);
    const bool is_constant = loads_constant(instruction);
    const bool is_folded = folds(step);
    const Fact fact{
        .is_constant = is_constant || is_folded, .is_folded = is_folded, .varies = varies(step)};
    for (DefinitionId made = step.definitions_begin; made < step.definitions_end; ++made)
      facts_[made] = fact;
    if (!ptx::writes_first_operand(instruction) ||
        instruction.operands[0].kind != Operand::Kind::reg)
      return false;
    Fact& result = facts_[step.definitions_begin];
    if (const std::optional<Fact> copy = copied_by(step)) {
      result = *copy;
      return true;
    }
    if (is_folded) return false;
    if (is_sum(instruction)) {
      note_sum(id, block);
      return true;
    }
    if (is_product(instruction) && !instruction.has(Modifier::sat)) {
      const bool by_constant = instruction.opcode == Opcode::mul
                                   ? fact_of(step, instruction.operands[1]).is_constant ||
                                         fact_of(step, instruction.operands[2]).is_constant
                                   : instruction.opcode == Opcode::div &&
                                         fact_of(step, instruction.operands[2]).is_folded;
      result.product = products_.size();
      products_.push_back({id, block, by_constant});
    }
    return false;
  }

  bool loads_constant(const Instruction& instruction) const {
    if (instruction.opcode != Opcode::ld || instruction.operands[1].kind == Operand::Kind::reg)
      return false;
    return instruction.space == ptx::Space::constant ||
           loads_kernel_parameter(ssa_.function, instruction);
  }

  bool folds(const Step& step) const {
    const Instruction& instruction = ssa_.instruction_of(step);
    const auto is_known = [&](const Operand& operand) {
      return std::ranges::all_of(ptx::elements_of(operand), [&](const Operand& element) {
        return element.is_literal() || fact_of(step, element).is_folded;
      });
    };
    return ptx::effects_of(instruction).is_pure() && instruction.operands.size() > 1 &&
           std::ranges::all_of(std::span(instruction.operands).subspan(1), is_known);
  }

  // Moves, negations and multiplies by 1 or -1 become operands of what reads them.
  std::optional<Fact> copied_by(const Step& step) const {
    const Instruction& instruction = ssa_.instruction_of(step);
    const std::vector<Operand>& operands = instruction.operands;
    const Type type = instruction.type();
    if (instruction.opcode == Opcode::mov && operands[1].elements.empty())
      return fact_of(step, operands[1]);
    if (!ptx::is_float(type) || instruction.has(Modifier::sat)) return std::nullopt;
    const auto [one, sign] = one_and_sign(type);
    const auto copy = [&, sign = sign](const Operand& source, bool negates) -> std::optional<Fact> {
      Fact fact = fact_of(step, source);
      if (fact.product != kNone) {
        const Instruction& product = instruction_of(products_[fact.product]);
        if (product.type() != type || product.has(Modifier::ftz) < instruction.has(Modifier::ftz))
          return std::nullopt;
      }
      fact.negated ^= negates;
      if (fact.bits && negates) *fact.bits ^= sign;
      return fact;
    };
    if (instruction.opcode == Opcode::neg) {
      const bool stays =
          type == Type::bf16x2 || (type != Type::f32 && instruction.has(Modifier::ftz));
      return stays ? std::nullopt : copy(operands[1], true);
    }
    if (instruction.opcode == Opcode::cvt && instruction.types[1] == type &&
        instruction.modifiers.empty())
      return copy(operands[1], false);
    if (instruction.opcode != Opcode::mul) return std::nullopt;
    for (const unsigned factor : {2, 1}) {
      const std::optional<std::uint64_t> bits = fact_of(step, operands[factor]).bits;
      if (bits == one || bits == (one ^ sign)) return copy(operands[3 - factor], bits != one);
    }
    return std::nullopt;
  }

  const Instruction& instruction_of(const Product& product) const {
    return ssa_.instruction_of(ssa_.steps[product.step]);
  }

  void note_sum(StepId id, std::uint32_t block) {
    const Step& step = ssa_.steps[id];
    const Instruction& instruction = ssa_.instruction_of(step);
    const Sum sum{id,
                  {fact_of(step, instruction.operands[1]), fact_of(step, instruction.operands[2])}};
    for (const Fact& term : sum.terms) {
      if (term.product == kNone) continue;
      Product& product = products_[term.product];
      const Instruction& multiply = instruction_of(product);
      ++product.uses;
      product.is_needed |= multiply.type() != instruction.type() ||
                           multiply.has(Modifier::ftz) != instruction.has(Modifier::ftz) ||
                           sum.terms[0].product == sum.terms[1].product ||
                           (product.block != block && !product.has_constant_factor);
    }
    if (sum.terms[0].product != kNone || sum.terms[1].product != kNone) sums_.push_back(sum);
  }

  // Of two products, that with fewer uses wins, or else the first. The other is then needed.
  void contract(Sum& sum, bool only_single) {
    Product* winner = nullptr;
    unsigned side = 0;
    for (const unsigned at : {0, 1}) {
      if (sum.terms[at].product == kNone) continue;
      Product& product = products_[sum.terms[at].product];
      const bool goes_first = product.uses == 1 && !ptx::is_packed(instruction_of(product).type());
      if (product.is_needed || (only_single && !goes_first)) continue;
      if (winner != nullptr && winner->uses <= product.uses) continue;
      winner = &product;
      side = at;
    }
    if (winner == nullptr) return;
    ++winner->contracted;
    if (const std::uint32_t loser = sum.terms[1 - side].product; loser != kNone)
      products_[loser].is_needed = true;
    contractions_.push_back(
        {site_of(winner->step), site_of(sum.step), side + 1, sum.terms[side].negated});
    chosen_.push_back(sum.terms[side].product);
    sum.terms = {};
  }

  ptx::Place site_of(StepId id) const {
    const Step& step = ssa_.steps[id];
    return {function_, ssa_.flow.nodes[step.node].block, step.index};
  }

  const ptx::FunctionId function_;
  const std::uint32_t architecture_;
  const Ssa ssa_;
  std::vector<Fact> facts_;  // of each definition
  std::vector<Product> products_;
  std::vector<Sum> sums_;
  std::vector<Contraction> contractions_;
  std::vector<std::uint32_t> chosen_;  // the product of each contraction
};

class Expander {
 public:
  explicit Expander(const ptx::Function& function) : function_(function) {}

  void add(const Contraction& contraction) {
    if (at(contraction.product).opcode != Opcode::mul) return;
    auto [first, second] = factors_of(contraction);
    Instruction fma = at(contraction.sum);
    Operand addend = fma.operands[3 - contraction.operand];
    std::vector<Instruction>& code = expansions.code[contraction.sum];
    const bool subtracts = fma.opcode == Opcode::sub;
    if (contraction.negated != (subtracts && contraction.operand == 2))
      first = negate(code, fma, first);
    if (subtracts && contraction.operand == 1) addend = negate(code, fma, addend);
    fma.opcode = Opcode::fma;
    fma.modifiers.insert(fma.modifiers.begin(), Modifier::rn);
    fma.word_order = {};
    fma.operands = {fma.operands[0], first, second, addend};
    code.push_back(std::move(fma));
  }

  Expansions expansions;

 private:
  const Instruction& at(const ptx::Place& site) const {
    return function_.blocks[site.block].instructions[site.instruction];
  }

  static Type bits_type(Type type) {
    const unsigned bits = ptx::bits_of(type);
    return bits == 16 ? Type::b16 : bits == 32 ? Type::b32 : Type::b64;
  }

  Operand emit(std::vector<Instruction>& code, const Instruction& place, Opcode opcode, Type type,
               std::vector<Operand> operands) {
    const auto id =
        static_cast<ptx::RegisterId>(function_.registers.size() + expansions.registers.size());
    expansions.registers.push_back(bits_type(type));
    operands.insert(operands.begin(), {.kind = Operand::Kind::reg, .id = id});
    code.push_back({.opcode = opcode,
                    .types = {type},
                    .line = place.line,
                    .origin = place.origin,
                    .operands = std::move(operands)});
    return code.back().operands[0];
  }

  Operand negate(std::vector<Instruction>& code, const Instruction& sum, const Operand& value) {
    if (sum.type() != Type::f32x2) return emit(code, sum, Opcode::neg, sum.type(), {value});
    const auto signs = static_cast<std::int64_t>(one_and_sign(sum.type()).second);
    return emit(code, sum, Opcode::xor_, Type::b64,
                {value, {.kind = Operand::Kind::integer, .value = signs}});
  }

  // A factor is copied if its register may change before a sum reads it.
  std::array<Operand, 2> factors_of(const Contraction& contraction) {
    const ptx::Place& site = contraction.product;
    const Instruction& product = at(site);
    const auto [entry, is_new] =
        factors_.try_emplace(site, std::array{product.operands[1], product.operands[2]});
    if (!is_new) return entry->second;
    std::vector<Instruction> code;
    for (const unsigned side : {0, 1}) {
      Operand& factor = entry->second[side];
      if (!contraction.factor_stays[side])
        factor = emit(code, product, Opcode::mov, bits_type(product.type()), {factor});
    }
    if (code.empty()) return entry->second;
    code.push_back(product);
    expansions.code[site] = std::move(code);
    return entry->second;
  }

  const ptx::Function& function_;
  std::map<ptx::Place, std::array<Operand, 2>> factors_;
};

}  // namespace

bool is_product(const Instruction& instruction) {
  const Opcode opcode = instruction.opcode;
  const bool is_scaled_reciprocal =
      opcode == Opcode::rcp && instruction.type() == Type::f32 && !instruction.has(Modifier::ftz);
  return (opcode == Opcode::mul || opcode == Opcode::div || is_scaled_reciprocal) &&
         is_unrounded(instruction);
}

bool is_sum(const Instruction& instruction) {
  return (instruction.opcode == Opcode::add || instruction.opcode == Opcode::sub) &&
         is_unrounded(instruction);
}

std::vector<Contraction> find_contractions(const ptx::Module& module, ptx::FunctionId function) {
  const ptx::Function& code = module.functions[function];
  if (module.debug || !holds(code, is_product) || !holds(code, is_sum)) return {};
  return Finder(module, function).run();
}

Expansions expand(const ptx::Function& function, const std::vector<Contraction>& contractions) {
  if (contractions.empty()) return {};
  Expander expander(function);
  for (const Contraction& contraction : contractions) expander.add(contraction);
  return std::move(expander.expansions);
}

}  // namespace lanewise::analysis
