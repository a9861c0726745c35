#include "engine/decode/layout.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "ptx/predicates.hpp"
#include "ptx/verifier.hpp"
#include "support/align.hpp"

namespace lanewise::engine {
namespace {

using Kind = ptx::Operand::Kind;

constexpr std::uint32_t kMaxParameterBytes = 32764;
constexpr std::uint32_t kReservedSharedBytes = 1024;  // what sm_80 and later set aside for a block
constexpr std::uint32_t kWordBytes = 4;

bool is_reserved_shared(const ptx::Operand& operand) {
  return operand.kind == Kind::special &&
         ptx::name_of(static_cast<ptx::Special>(operand.id)).starts_with("%reserved_smem");
}

void add_function(KernelLayout& layout, const ptx::Module& module, ptx::FunctionId function) {
  if (!module.functions[function].is_defined()) return;
  if (layout.routine_of.try_emplace(function, layout.functions.size()).second)
    layout.functions.push_back(function);
}

// Adds what the functions from `first` on call directly. Returns whether any calls through a
// pointer.
bool add_callees(KernelLayout& layout, const ptx::Module& module, std::size_t first) {
  bool has_indirect_call = false;
  for (std::size_t i = first; i < layout.functions.size(); ++i) {
    const ptx::Function& function = module.functions[layout.functions[i]];
    try {
      ptx::verify(module, function);
    } catch (const InputError& error) {
      if (first == 0) throw;
      layout.refusals[layout.functions[i]] = error.what();
      continue;
    }
    for (const ptx::Instruction& instruction : instructions_of(function)) {
      const ptx::FunctionId callee = ptx::direct_callee(instruction);
      if (callee != ptx::kNone) add_function(layout, module, callee);
      has_indirect_call |= instruction.opcode == ptx::Opcode::call && callee == ptx::kNone;
    }
  }
  return has_indirect_call;
}

void place_shared_variables(KernelLayout& layout, const ptx::Module& module) {
  std::set<VariableKey> used;
  for (const ptx::FunctionId id : layout.functions) {
    for_each_operand(module.functions[id],
                     [&](const ptx::Operand& operand, const ptx::Instruction&, ptx::BlockId) {
                       if (is_reserved_shared(operand))
                         layout.reserved_shared_bytes = kReservedSharedBytes;
                       if (operand.kind != Kind::variable && operand.kind != Kind::module_variable)
                         return;
                       if (variable_at(module, key_of(operand, id)).space == ptx::Space::shared)
                         used.insert(key_of(operand, id));
                     });
  }
  std::uint64_t end = layout.reserved_shared_bytes;
  std::uint64_t dynamic_alignment = 16;
  for (const VariableKey& key : used) {
    const ptx::Variable& variable = variable_at(module, key);
    if (variable.linkage == ptx::Linkage::external) {
      dynamic_alignment = std::max<std::uint64_t>(dynamic_alignment, variable.alignment);
      continue;
    }
    end = align_up(end, variable.alignment);
    layout.shared_offsets[key] = end;
    end += std::min<std::uint64_t>(variable.size(), kWindowBytes);
  }
  if (align_up(end, dynamic_alignment) > kMaxSharedBytes) {
    const ptx::Function& kernel = module.functions[layout.functions[0]];
    throw InputError({module.units.at(kernel.unit), kernel.line},
                     fmt::format("'{}' declares more shared memory than the limit of {} bytes",
                                 kernel.name, kMaxSharedBytes),
                     "make its shared arrays smaller");
  }
  layout.static_shared_end = end;
  layout.dynamic_shared_start = align_up(end, dynamic_alignment);
  for (const VariableKey& key : used)
    layout.shared_offsets.try_emplace(key, layout.dynamic_shared_start);
}

}  // namespace

KernelLayout lay_out_kernel(const ptx::Module& module, const Symbols& symbols,
                            ptx::FunctionId kernel) {
  KernelLayout layout;
  add_function(layout, module, kernel);
  const bool has_indirect_call = add_callees(layout, module, 0);
  layout.certain = layout.functions.size();
  if (has_indirect_call) {
    for (const ptx::FunctionId target : symbols.pointer_targets())
      add_function(layout, module, target);
    add_callees(layout, module, layout.certain);
  }
  place_shared_variables(layout, module);
  layout.local_offsets = FrameLayout(module, module.functions[kernel]).module_offsets();
  return layout;
}

FrameLayout::FrameLayout(const ptx::Module& module, const ptx::Function& function)
    : module_(module),
      function_(function),
      offsets_(function.variables.size()),
      is_kernel_parameter_(function.variables.size()) {
  if (function.is_kernel) place_kernel_parameters();
  place_in_frame();
}

void FrameLayout::refuse(std::string_view what, std::uint32_t limit) const {
  throw InputError({module_.units.at(function_.unit), function_.line},
                   fmt::format("the {} of '{}' take more than CUDA's limit of {} bytes", what,
                               function_.name, limit),
                   "keep the data in global memory, and pass a pointer");
}

void FrameLayout::place_kernel_parameters() {
  for (const ptx::Operand& parameter : function_.parameters) {
    if (parameter.kind != Kind::variable) {
      throw InputError({module_.units.at(function_.unit), function_.line},
                       "a kernel's parameter is a register", "declare it in the .param space");
    }
    const ptx::Variable& variable = function_.variables[parameter.id];
    const std::uint64_t offset = align_up<std::uint64_t>(parameter_bytes_, variable.alignment);
    if (variable.size() > kMaxParameterBytes || offset + variable.size() > kMaxParameterBytes)
      refuse("parameters", kMaxParameterBytes);
    is_kernel_parameter_[parameter.id] = true;
    offsets_[parameter.id] = offset;
    parameter_bytes_ = offset + variable.size();
  }
}

void FrameLayout::place_in_frame() {
  // Each call has variables of its own. Those of different basic blocks share their room.
  constexpr ptx::BlockId kSeveral = ptx::kNone - 1;
  std::vector<ptx::BlockId> used_in(function_.variables.size(), ptx::kNone);
  for (const auto* operands : {&function_.parameters, &function_.results}) {
    for (const ptx::Operand& operand : *operands) {
      if (operand.kind == Kind::variable) used_in[operand.id] = kSeveral;
    }
  }
  for_each_operand(function_,
                   [&](const ptx::Operand& operand, const ptx::Instruction&, ptx::BlockId block) {
                     if (operand.kind != Kind::variable) return;
                     ptx::BlockId& user = used_in[operand.id];
                     user = user == ptx::kNone || user == block ? block : kSeveral;
                   });

  std::map<ptx::BlockId, std::vector<std::uint32_t>> overlaid;
  const auto place = [&](std::uint32_t id) {
    offsets_[id] =
        reserve(function_.variables[id].size(), function_.variables[id].alignment).offset;
  };
  for (std::uint32_t id = 0; id < function_.variables.size(); ++id) {
    if (function_.variables[id].space == ptx::Space::local) place(id);
  }
  for (std::uint32_t id = 0; function_.is_kernel && id < module_.variables.size(); ++id) {
    const ptx::Variable& variable = module_.variables[id];
    if (variable.space != ptx::Space::local) continue;
    module_offsets_[id] = reserve(variable.size(), variable.alignment).offset;
  }
  declared_bytes_ = bytes_;
  for (std::uint32_t id = 0; id < function_.variables.size(); ++id) {
    if (function_.variables[id].space != ptx::Space::param || is_kernel_parameter_[id]) continue;
    if (used_in[id] == kSeveral) place(id);
    if (used_in[id] < kSeveral) overlaid[used_in[id]].push_back(id);
  }
  const std::uint32_t start = bytes_;
  std::uint32_t end = start;
  for (const auto& [block, ids] : overlaid) {
    bytes_ = start;
    std::ranges::for_each(ids, place);
    end = std::max(end, bytes_);
  }
  bytes_ = end;
}

FrameRange FrameLayout::range_of(std::uint32_t variable) const {
  return {offsets_[variable], static_cast<std::uint32_t>(function_.variables[variable].size())};
}

FrameRange FrameLayout::reserve(std::uint64_t bytes, std::uint32_t alignment) {
  const std::uint64_t offset = align_up<std::uint64_t>(bytes_, std::max(alignment, kWordBytes));
  if (bytes > kMaxLocalBytes || offset + bytes > kMaxLocalBytes)
    refuse("local variables", kMaxLocalBytes);
  alignment_ = std::max(alignment_, alignment);
  bytes_ = align_up(offset + bytes, kWordBytes);
  return {static_cast<std::uint32_t>(offset), static_cast<std::uint32_t>(bytes)};
}

}  // namespace lanewise::engine
