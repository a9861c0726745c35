#include "regroup/code/redirect.hpp"

#include <algorithm>
#include <array>
#include <cstddef>
#include <map>
#include <set>

#include "analysis/divergence.hpp"
#include "regroup/code/builder.hpp"
#include "regroup/code/inlining.hpp"

namespace lanewise::regroup {
namespace {

using ptx::Opcode;
using ptx::Operand;
using ptx::Special;
using Kind = Operand::Kind;
using Ids = std::map<std::uint32_t, Operand>;  // what stands in for each special register

bool is_one_of_three(const Operand& operand, Special x) {
  return operand.kind == Kind::special && operand.id - static_cast<std::uint32_t>(x) < 3;
}

bool holds_moved_id(const Operand& operand, Freedom freedom) {
  return is_one_of_three(operand, Special::tid_x) ||
         (freedom == Freedom::anywhere && is_one_of_three(operand, Special::ctaid_x)) ||
         std::ranges::any_of(operand.elements, [&](const Operand& element) {
           return holds_moved_id(element, freedom);
         });
}

// The functions that read a moved id, themselves or through calls.
class IdReaders {
 public:
  IdReaders(const ptx::Module& module, ptx::FunctionId kernel, Freedom freedom) : ssa_(module) {
    const std::vector<ptx::Place> sites = analysis::Divergence(ssa_, kernel).sites();
    for (bool grew = true; grew;) {
      grew = false;
      for (const ptx::Place& site : sites) {
        const ptx::Instruction& code = ptx::instruction_at(module, site);
        const bool reads = std::ranges::any_of(code.operands, [&](const Operand& operand) {
          return holds_moved_id(operand, freedom);
        });
        if (reads || is_call_of_one(code)) grew |= readers_.insert(site.function).second;
      }
    }
  }

  bool contains(ptx::FunctionId function) const { return readers_.contains(function); }

  bool is_call_of_one(const ptx::Instruction& code) {
    return code.opcode == Opcode::call &&
           std::ranges::any_of(ssa_.targets(code), [&](auto callee) { return contains(callee); });
  }

 private:
  analysis::ModuleSsa ssa_;
  std::set<ptx::FunctionId> readers_;
};

// Takes `number` apart into ids along x, y and z. What the kernel does not use, ptxas drops.
void split_into_ids(Builder& build, Operand number, Special x, const std::array<Operand, 2>& sizes,
                    unsigned rank, Ids& ids) {
  for (unsigned d = 0; d < 3; ++d) {
    const std::uint32_t id = special(x, d).id;
    if (d + 1 < rank) {
      ids[id] = build.compute("rem.u32", {number, sizes[d]});
      number = build.compute("div.u32", {number, sizes[d]});
    } else if (d + 1 == rank) {
      ids[id] = number;
    }
  }
}

class Prologue {
 public:
  Prologue(ptx::Function& kernel, const Shape& shape)
      : kernel_(kernel), shape_(shape), table_(add_parameter(kernel, sizeof(TableArgument))) {}

  std::vector<ptx::BasicBlock> blocks;
  Ids ids;

  void write(Freedom freedom) {
    Builder checks = next_block();
    check_shape(checks);

    Builder build = next_block();
    const Operand size = literal(shape_.block.count());
    const Operand block = build.linear_id(Special::ctaid_x, Special::nctaid_x, shape_.grid_rank());
    const Operand first = build.compute("mul.lo.u32", {block, size});
    const Operand place = build.compute(
        "add.u32", {first, build.linear_id(Special::tid_x, Special::ntid_x, shape_.block_rank())});
    const Operand items =
        build.compute("cvta.to.global.u64", {build.compute("ld.param.u64", {address(table_)})});
    const Operand entry = build.compute("mad.wide.u32", {place, literal(4), items});
    const Operand item = build.compute("ld.global.nc.u32", {address(entry)});

    const Operand thread = freedom == Freedom::anywhere ? build.compute("rem.u32", {item, size})
                                                        : build.compute("sub.u32", {item, first});
    split_into_ids(build, thread, Special::tid_x,
                   {literal(shape_.block.x), literal(shape_.block.y)}, shape_.block_rank(), ids);
    if (freedom == Freedom::anywhere) {
      split_into_ids(build, build.compute("div.u32", {item, size}), Special::ctaid_x,
                     {grid_[0], grid_[1]}, shape_.grid_rank(), ids);
    } else {
      build.emit("trap", {}, {build.compute("setp.ge.u32", {thread, size}).id});
    }
  }

 private:
  Builder next_block() {
    const auto& code = kernel_.blocks[0].instructions;
    return {kernel_, blocks.emplace_back().instructions,
            code.empty() ? ptx::kNone : code[0].origin};
  }

  void check_shape(Builder& build) {
    const auto field = [&](std::size_t offset) {
      return build.compute("ld.param.u32", {address(table_, offset)});
    };
    const Operand differs = build.compute(
        "setp.ne.u32",
        {field(offsetof(TableArgument, block)), literal(table_argument(shape_, 0).block)});
    const auto expect = [&](const Operand& value, const Operand& expected) {
      build.emit("setp.ne.or.u32", {differs, value, expected, differs});
    };
    const ptx::Extent block = extent_of(shape_.block);
    for (unsigned d = 0; d < grid_.size(); ++d) {
      grid_[d] = build.compute("mov.u32", {special(Special::nctaid_x, d)});
      expect(grid_[d], field(offsetof(TableArgument, grid) + d * sizeof(std::uint32_t)));
      if (d >= shape_.grid_rank()) expect(grid_[d], literal(1));
      expect(build.compute("mov.u32", {special(Special::ntid_x, d)}), literal(block[d]));
    }
    build.emit("trap", {}, {differs.id});
  }

  ptx::Function& kernel_;
  const Shape& shape_;
  Operand table_;
  std::array<Operand, 3> grid_;
};

// An id beyond the launch's dimensions is 0 for every thread, and stays as it is.
void substitute(Operand& operand, const Ids& ids, Builder& build) {
  if (operand.kind == Kind::special && ids.contains(operand.id)) operand = ids.at(operand.id);
  if (operand.elements.empty()) return;
  // A vector cannot mix registers and special registers.
  for (Operand& element : operand.elements) {
    substitute(element, ids, build);
    if (element.kind == Kind::special) element = build.compute("mov.u32", {element});
  }
}

void redirect(ptx::Function& kernel, ptx::BasicBlock& block, const Ids& ids) {
  std::vector<ptx::Instruction> result;
  for (ptx::Instruction& code : block.instructions) {
    Builder build(kernel, result, code.origin);
    forget_uniformity(code);
    const bool is_narrow = code.opcode == Opcode::mov && ptx::bits_of(code.type()) == 16;
    for (Operand& operand : code.operands) {
      const bool was_special = operand.kind == Kind::special;
      substitute(operand, ids, build);
      // Old code reads ids as 16 bits.
      if (was_special && is_narrow && operand.kind == Kind::reg) {
        operand = build.compute("cvt.u16.u32", {operand});
      }
    }
    result.push_back(std::move(code));
  }
  block.instructions = std::move(result);
}

void prepend(ptx::Function& kernel, const std::vector<ptx::BasicBlock>& blocks) {
  for (ptx::BasicBlock& block : kernel.blocks) {
    if (block.instructions.empty() || block.instructions.back().opcode != Opcode::bra) continue;
    block.instructions.back().operands[0].id += blocks.size();
  }
  for (ptx::BranchTargets& targets : kernel.branch_targets) {
    for (ptx::BlockId& to : targets.blocks) to += blocks.size();
  }
  kernel.blocks.insert(kernel.blocks.begin(), blocks.begin(), blocks.end());
}

}  // namespace

TableArgument table_argument(const Shape& shape, std::uint64_t items) {
  return {items, extent_of(shape.grid), shape.block.x | shape.block.y << 11 | shape.block.z << 22};
}

ptx::FunctionId add_regrouped_kernel(ptx::Module& module, ptx::FunctionId kernel,
                                     const std::string& name, const Shape& shape, Freedom freedom) {
  IdReaders readers(module, kernel, freedom);
  ptx::Function copy = inline_calls(module, kernel, [&](ptx::FunctionId id) {
                         return readers.contains(id);
                       }).function;
  Prologue prologue(copy, shape);
  prologue.write(freedom);
  for (ptx::BasicBlock& block : copy.blocks) {
    for (const ptx::Instruction& code : block.instructions) {
      if (!readers.is_call_of_one(code)) continue;
      throw InputError(user_location(module, copy, code),
                       "this call reads threadIdx or blockIdx, and cannot be inlined",
                       "read them in the kernel, and pass them as arguments");
    }
    redirect(copy, block, prologue.ids);
  }
  prepend(copy, prologue.blocks);
  return add_kernel(module, std::move(copy), name);
}

}  // namespace lanewise::regroup
