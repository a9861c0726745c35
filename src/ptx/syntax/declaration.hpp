// Reads the declarations of variables, registers and parameters.
#pragma once

#include "ptx/syntax/context.hpp"

namespace lanewise::ptx {

// .visible, .extern, .weak or .common, if one stands here.
Linkage parse_linkage(Lexer& lexer);

// Whether the declaration of a variable or register starts here.
bool at_declaration(const Lexer& lexer);

// A whole statement, such as ".global .u32 a = 1, b[4];". What it declares joins the current scope,
// and the current function or else the module.
void parse_declaration(ParseContext& context, Linkage linkage);

// A list of parameters in parentheses, which are not yet declared in any scope.
std::vector<Variable> parse_parameters(ParseContext& context);

// Adds a parameter to the current function and scope.
Operand declare_parameter(ParseContext& context, Variable parameter);

// What follows .attribute. It sets `managed` and `unified`.
void parse_attributes(Lexer& lexer, Variable& variable);

}  // namespace lanewise::ptx
