// Prints the declarations of variables, parameters and registers.
#pragma once

#include <string>
#include <string_view>

#include "ptx/module.hpp"

namespace lanewise::ptx {

// ".visible ", or nothing for internal linkage.
std::string_view linkage_prefix(Linkage linkage);

// ".param .align 8 .b8 name[16]", without linkage or initial value.
std::string print_declarator(const Variable& variable, std::string_view name);

// A whole statement with its line break. `function` is the variable's own, or null.
std::string print_variable(const Module& module, const Function* function,
                           const Variable& variable);

// A literal of kind integer, f32 or f64.
std::string print_literal(const Operand& literal);

// "+4" or "+-4", which is how ptxas wants it, or nothing for 0.
std::string print_offset(std::int64_t offset);

}  // namespace lanewise::ptx
