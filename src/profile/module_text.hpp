// The PTX texts that a program's module is made from. A profile keeps these and not the module, so
// its line numbers are those of the user's own PTX.
#pragma once

#include <vector>

#include "ptx/module.hpp"
#include "support/json.hpp"
#include "toolchain/loader.hpp"

namespace lanewise::profile {

using toolchain::PtxText;

struct ModuleText {
  std::vector<PtxText> units;         // linked, if there are several
  std::vector<PtxText> replacements;  // their kernels stand in for those of the same name
};

// Parses, links and replaces, and removes from `text` the replacements that have no kernel of the
// module's. Throws InputError.
ptx::Module assemble(ModuleText& text);

Json to_json(const ModuleText& text);
ModuleText module_text_from(const Json& json);

}  // namespace lanewise::profile
