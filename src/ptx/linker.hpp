// Joins the modules of a separately compiled program (-rdc) into one.
#pragma once

#include <vector>

#include "ptx/module.hpp"

namespace lanewise::ptx {

// Visible names are resolved across the modules, and internal names that clash are made unique.
// The result depends only on the modules and their order. A name that nobody defines stays a
// declaration, which is an error only for a kernel that needs it. Two strong definitions of a name
// are an InputError.
Module link(std::vector<Module> modules);

}  // namespace lanewise::ptx
