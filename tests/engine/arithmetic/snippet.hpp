// Runs a few PTX instructions for one thread: parsed, lowered, and evaluated by the reference.
//
// The registers are p (predicates), c (8 bits), h (16), r (32) and d (64), numbered 0 to 9. Input i
// goes to every register numbered i, counting from 1.
#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <vector>

#include "engine/arithmetic/lowering.hpp"
#include "ptx/module.hpp"

namespace lanewise::engine {

class Snippet : private Builder {
 public:
  // Instructions are separated by semicolons. Unless `verified`, they may be ill-formed.
  explicit Snippet(const std::string& text, bool verified = true);

  bool is_supported() const { return supported_; }
  bool assigns() const { return !outputs_.empty(); }

  // The primitives that depend on an input and lead to an output, in order.
  std::vector<Primitive> primitives() const;

  // What the last instruction wrote, in order, cut to the registers' sizes.
  std::vector<std::uint64_t> run(const std::vector<std::uint64_t>& inputs);

  // The first of those.
  std::uint64_t operator()(std::uint64_t a, std::uint64_t b = 0, std::uint64_t c = 0,
                           std::uint64_t d = 0);

 private:
  struct Step {
    Primitive primitive;
    std::uint32_t result;
    std::array<std::uint32_t, 4> sources;
  };
  struct Port {
    std::uint32_t value;
    unsigned bits;
    unsigned number;
  };

  Value constant(std::uint64_t bits, Width width) override;
  Value apply(Primitive primitive, std::initializer_list<Value> sources) override;
  Value source(const ptx::Operand& operand, ptx::Type type) override;
  void assign(const ptx::Operand& destination, Value value, ptx::Type type) override;
  Value carry() override { return carry_; }
  void set_carry(Value value) override { carry_ = value; }

  void evaluate(const std::uint64_t* inputs, std::size_t count);

  std::vector<ptx::Register> declared_;
  std::vector<Value> registers_;
  std::vector<std::uint64_t> values_;
  std::vector<bool> varies_;
  std::vector<Step> steps_;
  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
  Value carry_;
  bool supported_ = true;
};

}  // namespace lanewise::engine
