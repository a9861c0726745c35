// Prints the heads and bodies of functions.
#pragma once

#include <string>

#include "ptx/module.hpp"
#include "ptx/print/lines.hpp"

namespace lanewise::ptx {

// Each appends to `text`.
void print_function_declaration(const Function& function, std::string& text);
void print_function_definition(const Module& module, const Function& function, LinePrinter& lines,
                               std::string& text);

}  // namespace lanewise::ptx
