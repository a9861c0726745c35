#include "regroup/code/cuda_header.hpp"

#include <fmt/core.h>

#include <cctype>

#include "ptx/print/function.hpp"
#include "support/kernel_filter.hpp"
#include "support/text.hpp"

namespace lanewise::regroup {
namespace {

using Kind = ptx::Operand::Kind;

constexpr unsigned kFormat = 2;

// The compiler numbers its strings, so their names may mean others in the next build.
bool is_numbered(const ptx::Variable& variable) {
  return variable.name.starts_with('$') || variable.name.starts_with("__unnamed_");
}

void take_in_strings(const ptx::Module& module, ptx::Function& kernel) {
  std::vector<std::uint32_t> copies(module.variables.size(), ptx::kNone);
  for (ptx::Instruction& code : instructions_of(kernel)) {
    for (ptx::Operand& operand : code.operands) {
      if (operand.kind != Kind::module_variable || !is_numbered(module.variables[operand.id])) {
        continue;
      }
      if (copies[operand.id] == ptx::kNone) {
        copies[operand.id] = kernel.variables.size();
        kernel.variables.push_back(module.variables[operand.id]);
        kernel.variables.back().name.insert(0, kernel.name);
      }
      operand.kind = Kind::variable;
      operand.id = copies[operand.id];
    }
  }
}

std::string body_of(const ptx::Module& module, ptx::Function kernel) {
  take_in_strings(module, kernel);
  for (ptx::Instruction& code : instructions_of(kernel)) code.origin = ptx::kNone;
  std::string text;
  ptx::LinePrinter lines(module, text);
  ptx::print_function_definition(module, kernel, lines, text);
  return text.substr(text.find("\n{\n") + 1);
}

std::string attributes_of(const ptx::Function& kernel) {
  if (kernel.max_registers) return fmt::format("__maxnreg__({}) ", *kernel.max_registers);
  const auto& bound = kernel.max_threads ? kernel.max_threads : kernel.required_threads;
  if (!bound) return "";
  return fmt::format(
      "__launch_bounds__({}{}) ", (*bound)[0] * (*bound)[1] * (*bound)[2],
      kernel.min_blocks_per_sm ? fmt::format(", {}", *kernel.min_blocks_per_sm) : "");
}

std::string kernel_source(const ptx::Module& module, ptx::FunctionId id) {
  const ptx::Function& kernel = module.functions[id];
  std::vector<std::string> parameters;
  for (const ptx::Operand& parameter : kernel.parameters) {
    const ptx::Variable& variable = kernel.variables[parameter.id];
    parameters.push_back(fmt::format("\n    lanewise::regroup_detail::Bytes<{}, {}>",
                                     variable.size(), variable.alignment));
  }
  return fmt::format(
      "extern \"C\" __global__ void {}{}({}) {{\n  asm volatile(R\"ptx({})ptx\");\n}}\n\n",
      attributes_of(kernel), kernel.name, join(parameters, ","), body_of(module, kernel));
}

}  // namespace

std::string stem_of(const std::string& symbol) {
  std::string stem;
  for (const unsigned char letter : plain_name(symbol)) {
    if (std::isalnum(letter) != 0) {
      stem += char(letter);
    } else if (!stem.empty() && stem.back() != '_') {
      stem += '_';
    }
  }
  if (stem.ends_with('_')) stem.pop_back();
  return stem.empty() || std::isdigit(stem[0]) != 0 ? "kernel" + stem : stem;
}

std::string cuda_header(const Code& code, const std::string& digest, Window window, bool spread) {
  const ptx::Function& original = code.module.functions[code.original];
  std::string text = fmt::format(
      "// Made by `lanewise regroup` from {0}. It holds a copy of that kernel's code, which\n"
      "// is not used once the kernel has changed. Include it once, after the kernel.\n"
      "#pragma once\n\n#include \"regroup.cuh\"\n\n",
      plain_name(original.name));
  text += kernel_source(code.module, code.regrouped);
  if (code.slice.kernel) text += kernel_source(code.module, *code.slice.kernel);

  std::vector<std::string> sizes;
  sizes.reserve(original.parameters.size());
  for (const ptx::Operand& parameter : original.parameters) {
    sizes.push_back(std::to_string(original.variables[parameter.id].size()));
  }
  const auto address_of = [&](std::optional<ptx::FunctionId> id) {
    return id ? fmt::format("reinterpret_cast<const void*>({})", code.module.functions[*id].name)
              : "nullptr";
  };
  const engine::Dim3& block = code.shape.block;
  return text + fmt::format(
                    "static const lanewise::Regrouping {0}_regrouping{{\n"
                    "    /*format=*/{1},\n    \"{0}\",\n    {2},\n    {3},\n"
                    "    /*block=*/dim3({4}, {5}, {6}),\n    /*grid_rank=*/{7},\n"
                    "    /*within_block=*/{8},\n    /*window=*/{9},\n    /*spread=*/{10},\n"
                    "    /*key_bits=*/{11},\n    /*parameter_sizes=*/{{{12}}},\n"
                    "    /*digest=*/0x{13},\n    lanewise::regroup_detail::own_fatbin}};\n",
                    code.stem, kFormat, address_of(code.regrouped), address_of(code.slice.kernel),
                    block.x, block.y, block.z, code.shape.grid_rank(),
                    code.legality.freedom == Freedom::within_block, window, spread,
                    code.slice.key_bits(), join(sizes, ", "), digest);
}

std::vector<NamedText> runtime_headers() {
  return {
#include "runtime_headers.inc"
  };
}

}  // namespace lanewise::regroup
