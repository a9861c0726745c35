#include "regroup/code/slice.hpp"

#include <algorithm>
#include <bit>

#include "graph/cycles.hpp"
#include "ptx/control_flow.hpp"
#include "regroup/code/builder.hpp"
#include "regroup/code/legality.hpp"
#include "regroup/code/pruned_flow.hpp"

namespace lanewise::regroup {
namespace {

using ptx::Opcode;
using ptx::Operand;
using ptx::Special;

constexpr unsigned kMaxKeyBits = 24;   // three passes of a radix sort
constexpr double kEnoughSpread = 0.9;  // more fields would make the slice dearer for little
constexpr unsigned kMantissaBits = 4;  // counts that differ by a sixteenth get different keys
constexpr unsigned kHeadroomBits = 4;  // a count may be 16 times the profiled ones
constexpr unsigned kFloatMantissaBits = 23;
constexpr unsigned kFloatBias = 127;

// Sends every way out of the kernel, traps too, to a new last block.
void unify_exits(const ptx::Module& module, FlatKernel& flat) {
  ptx::Function& kernel = flat.function;
  for (ptx::BasicBlock& block : kernel.blocks) {
    if (block.instructions.empty()) continue;
    ptx::Instruction& last = block.instructions.back();
    const bool branches = last.opcode == Opcode::bra || last.opcode == Opcode::brx;
    if (!branches && ptx::transfers_control(module, kernel, last)) {
      last = jump(kernel.blocks.size(), last.guard);
    }
  }
  kernel.blocks.emplace_back();
  flat.sources.emplace_back();
}

class Slicer {
 public:
  Slicer(const ptx::Module& module, FlatKernel flat)
      : module_(module),
        kernel_(std::move(flat.function)),
        sources_(std::move(flat.sources)),
        dependences_(module, kernel_),
        nest_(graph::find_cycles(ptx::successors(module, kernel_))) {}

  Slice choose_fields(std::span<const Column> columns) {
    double total = 0;
    for (const Column& column : columns) total += column.spread;
    double covered = 0;
    Slice slice;
    for (const Column& column : columns) {
      if (covered >= kEnoughSpread * total) break;
      const std::vector<ptx::BlockId> copies = copies_of(column.block);
      const KeyField field = field_for(column, copies);
      if (slice.key_bits() + field.bits > kMaxKeyBits) continue;
      const std::optional<Obstacle> obstacle =
          copies.empty() ? Obstacle{field.where, "this function cannot be inlined"}
                         : dependences_.need(copies);
      if (!obstacle) {
        slice.fields.push_back(field);
        covered += column.spread;
      } else if (!slice.obstacle) {
        slice.obstacle = obstacle;
      }
    }
    return slice;
  }

  ptx::Function build(const Slice& slice) && {
    PrunedFlow flow(module_, kernel_, dependences_);
    Builder start(kernel_, flow.prologue());
    std::vector<Operand> counters;
    for (const KeyField& field : slice.fields) {
      const Operand counter = counters.emplace_back(start.compute("mov.u32", {literal(0)}));
      for (const ptx::BlockId block : copies_of(field.block)) {
        Builder(kernel_, flow.code_of(block)).emit("add.u32", {counter, counter, literal(1)});
      }
    }
    Builder end(kernel_, flow.code_of(kernel_.blocks.size() - 1));
    store_key(end, slice, counters);
    std::move(flow).write_back(kernel_);
    return std::move(kernel_);
  }

 private:
  std::vector<ptx::BlockId> copies_of(const BlockName& name) const {
    std::vector<ptx::BlockId> copies;
    for (ptx::BlockId block = 0; block < sources_.size(); ++block) {
      if (sources_[block] == name) copies.push_back(block);
    }
    return copies;
  }

  KeyField field_for(const Column& column, const std::vector<ptx::BlockId>& copies) const {
    const ptx::Function& function = module_.functions[column.block.function];
    const auto& code = function.blocks[column.block.block].instructions;
    const auto last = std::find_if(code.rbegin(), code.rend() - 1, [&](const auto& instruction) {
      return instruction.origin != ptx::kNone && module_.origins[instruction.origin].line != 0;
    });
    const bool repeats = std::ranges::any_of(
        copies, [&](ptx::BlockId block) { return nest_.innermost[block] != graph::kNoCycle; });
    const unsigned exponents = std::bit_width(column.largest) + kHeadroomBits;
    return {column.block, user_location(module_, function, *last),
            unsigned(repeats ? std::bit_width(exponents - 1) + kMantissaBits
                             : std::bit_width(copies.size())),
            repeats};
  }

  void store_key(Builder& build, const Slice& slice, const std::vector<Operand>& counters) {
    Operand key = literal(0);
    for (std::size_t i = 0; i < counters.size(); ++i) {
      const KeyField& field = slice.fields[i];
      const std::int64_t values = std::int64_t{1} << field.bits;
      Operand digit = counters[i];
      if (field.is_logarithmic) {
        digit = build.compute("cvt.rz.f32.u32", {build.compute("add.u32", {digit, literal(1)})});
        digit = build.compute("shr.u32", {digit, literal(kFloatMantissaBits - kMantissaBits)});
        digit = build.compute("sub.u32", {digit, literal(kFloatBias << kMantissaBits)});
        digit = build.compute("min.u32", {digit, literal(values - 1)});
      }
      key = i == 0 ? digit : build.compute("mad.lo.u32", {key, literal(values), digit});
    }
    key = build.compute("xor.b32", {key, literal((std::int64_t{1} << slice.key_bits()) - 1)});

    Operand thread = build.linear_id(Special::ctaid_x, Special::nctaid_x, 3);
    for (unsigned d = 3; d-- > 0;) {
      thread = build.compute("mad.lo.u32",
                             {thread, build.compute("mov.u32", {special(Special::ntid_x, d)}),
                              build.compute("mov.u32", {special(Special::tid_x, d)})});
    }
    const Operand keys =
        build.compute("cvta.to.global.u64",
                      {build.compute("ld.param.u64", {address(add_parameter(kernel_, 8))})});
    build.emit("st.global.u32",
               {address(build.compute("mad.wide.u32", {thread, literal(4), keys})), key});
    build.emit("ret", {});
  }

  const ptx::Module& module_;
  ptx::Function kernel_;
  std::vector<BlockName> sources_;
  Dependences dependences_;
  graph::CycleNest nest_;
};

}  // namespace

unsigned Slice::key_bits() const {
  unsigned bits = 0;
  for (const KeyField& field : fields) bits += field.bits;
  return bits;
}

Slice add_slice(ptx::Module& module, ptx::FunctionId kernel, const std::string& name,
                std::span<const Column> columns) {
  FlatKernel flat = inline_calls(module, kernel, [](ptx::FunctionId) { return true; });
  unify_exits(module, flat);
  Slicer slicer(module, std::move(flat));
  Slice slice = slicer.choose_fields(columns);
  if (!slice.fields.empty())
    slice.kernel = add_kernel(module, std::move(slicer).build(slice), name);
  return slice;
}

}  // namespace lanewise::regroup
