#include "regroup/code/kernels.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "transform/registers.hpp"

namespace lanewise::regroup {
namespace {

// A generated header declares all its kernels' parameters as arrays of bytes.
bool is_from_a_header(const ptx::Function& function) {
  return function.is_kernel && !function.parameters.empty() &&
         std::ranges::none_of(function.parameters, [&](const ptx::Operand& parameter) {
           return function.variables[parameter.id].dimensions.empty();
         });
}

}  // namespace

void forget_uniformity(transform::Flow& flow) {
  for (transform::Block& block : flow.blocks) {
    for_each_instruction(block, [](ptx::Instruction& instruction) {
      std::erase(instruction.modifiers, ptx::Modifier::uni);
      if (instruction.opcode == ptx::Opcode::ldu) instruction.opcode = ptx::Opcode::ld;
    });
  }
}

ptx::FunctionId add_kernel(ptx::Module& module, ptx::Function kernel, const std::string& name) {
  const ptx::FunctionId id = ptx::find_function(module, name).value_or(module.functions.size());
  if (id == module.functions.size()) {
    module.functions.emplace_back();
  } else if (!is_from_a_header(module.functions[id])) {
    throw InputError({}, fmt::format("the kernel's file already has a function {}", name),
                     "rename it, since the generated header needs that name");
  }
  kernel.name = name;
  kernel.original_name.clear();
  kernel.linkage = ptx::Linkage::visible;
  for (std::size_t i = 0; i < kernel.parameters.size(); ++i)
    kernel.variables[kernel.parameters[i].id].name = fmt::format("{}_param_{}", name, i);
  transform::make_names_unique(module, kernel);
  for (ptx::BasicBlock& block : kernel.blocks) block.label.clear();
  module.functions[id] = std::move(kernel);
  return id;
}

}  // namespace lanewise::regroup
