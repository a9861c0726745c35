#include "engine/arithmetic/snippet.hpp"

#include <algorithm>
#include <stdexcept>

#include "engine/arithmetic/bits.hpp"
#include "ptx/parser.hpp"
#include "ptx/verifier.hpp"

namespace lanewise::engine {
namespace {

// What the unused bits of a narrow register hold.
constexpr u64 kJunk = 0xA5C3'96E1;

Width width_of(ptx::Type type) {
  if (type == ptx::Type::pred) return Width::b1;
  return ptx::bits_of(type) == 64 ? Width::b64 : Width::b32;
}

void expect(bool holds, const std::string& what) {
  if (!holds) throw std::logic_error(what);
}

}  // namespace

Snippet::Snippet(const std::string& text, bool verified) {
  const ptx::Module module = ptx::parse(
      ".version 9.0\n.target sm_100a\n.address_size 64\n.entry snippet() {\n"
      ".reg .pred p<10>; .reg .b8 c<10>; .reg .b16 h<10>; .reg .b32 r<10>; .reg .b64 d<10>;\n" +
          text + ";\n}\n",
      text);
  if (verified) ptx::verify(module);
  const ptx::Function& function = module.functions.at(0);
  carry_ = Snippet::constant(0, Width::b1);
  declared_ = function.registers;
  for (const ptx::Register& declared : declared_) {
    registers_.push_back(Snippet::constant(0, width_of(declared.type)));
    varies_.back() = true;
    const unsigned number = declared.name.back() - '0';
    inputs_.push_back({registers_.back().id, ptx::bits_of(declared.type), number});
  }
  for (const ptx::Instruction& instruction : function.blocks.at(0).instructions) {
    outputs_.clear();
    supported_ = supported_ && lower_arithmetic(instruction, *this);
  }
}

Value Snippet::constant(u64 bits, Width width) {
  values_.push_back(bits);
  varies_.push_back(false);
  return {static_cast<u32>(values_.size() - 1), width};
}

Value Snippet::apply(Primitive primitive, std::initializer_list<Value> sources) {
  const Value result = constant(0, info(primitive).result);
  Step step{primitive, result.id, {}};
  std::array<Width, 4> widths{};
  for (std::size_t i = 0; const Value& source : sources) {
    step.sources.at(i) = source.id;
    widths.at(i++) = source.width;
    if (varies_[source.id]) varies_.back() = true;
  }
  expect(widths == info(primitive).sources,
         "wrong widths for " + std::string(info(primitive).name));
  steps_.push_back(step);
  return result;
}

Value Snippet::source(const ptx::Operand& operand, ptx::Type type) {
  if (operand.is_literal()) return constant(ptx::literal_bits(operand, type), width_of(type));
  Value value = registers_.at(operand.id);
  if (value.width == Width::b64 && width_of(type) == Width::b32) {
    value = apply(Primitive::low_half, {value});
  }
  return operand.negated && type == ptx::Type::pred ? apply(Primitive::not_1, {value}) : value;
}

void Snippet::assign(const ptx::Operand& destination, Value value, ptx::Type type) {
  expect(value.width == width_of(type), "a value is assigned as a type of another width");
  if (destination.kind == ptx::Operand::Kind::sink) return;
  const unsigned bits = ptx::bits_of(declared_.at(destination.id).type);
  expect(bits == ptx::bits_of(type), "a snippet's destinations must be as wide as their types");
  registers_.at(destination.id) = value;
  outputs_.push_back({value.id, bits, 0});
}

std::vector<Primitive> Snippet::primitives() const {
  std::vector<bool> needed(values_.size());
  for (const Port& output : outputs_) needed[output.value] = true;
  std::vector<Primitive> used;
  for (auto step = steps_.rbegin(); step != steps_.rend(); ++step) {
    if (!needed[step->result] || !varies_[step->result]) continue;
    used.insert(used.begin(), step->primitive);
    for (const u32 source : step->sources) needed[source] = true;
  }
  return used;
}

void Snippet::evaluate(const u64* inputs, std::size_t count) {
  expect(supported_, "the snippet was not lowered");
  u64* const values = values_.data();
  for (const Port& input : inputs_) {
    const u64 given = input.number >= 1 && input.number <= count ? inputs[input.number - 1] : 0;
    const u64 junk = input.bits == 1 ? 0 : kJunk & ~low_bits(input.bits);
    values[input.value] = (given & low_bits(input.bits)) | junk;
  }
  for (const Step& step : steps_) {
    const u32* const from = step.sources.data();
    values[step.result] =
        info(step.primitive)
            .scalar(values[from[0]], values[from[1]], values[from[2]], values[from[3]]);
  }
}

std::vector<u64> Snippet::run(const std::vector<u64>& inputs) {
  evaluate(inputs.data(), inputs.size());
  std::vector<u64> results(outputs_.size());
  std::ranges::transform(outputs_, results.begin(), [&](const Port& output) {
    return values_[output.value] & low_bits(output.bits);
  });
  return results;
}

u64 Snippet::operator()(u64 a, u64 b, u64 c, u64 d) {
  const u64 inputs[] = {a, b, c, d};
  evaluate(inputs, 4);
  return values_[outputs_.at(0).value] & low_bits(outputs_[0].bits);
}

}  // namespace lanewise::engine
