// The one shape of a rewrite, and the verification that follows each.
#pragma once

#include <initializer_list>
#include <optional>
#include <string_view>

#include "ptx/module.hpp"

namespace lanewise::transform {

// Throws InternalError, which names the pass, unless what it made is a valid function of the
// module.
void verify_rewrite(std::string_view pass, const ptx::Module& module, const ptx::Function& version);

// `Context` is what the passes of one pipeline share: their settings, and where they report.
template <class Context>
struct Pass {
  // Gives the kernel's new version, or nothing if it changed nothing.
  using Entry = std::optional<ptx::Function>(const ptx::Module& module, ptx::FunctionId kernel,
                                             Context& context);

  std::optional<ptx::Function> run(const ptx::Module& module, ptx::FunctionId kernel,
                                   Context& context) const {
    std::optional<ptx::Function> version = entry(module, kernel, context);
    if (version) verify_rewrite(name, module, *version);
    return version;
  }

  std::string_view name;
  Entry* entry = nullptr;
};

// The kernel after all the passes, each of which finds the last one's result in the module.
template <class Context>
ptx::Function run_passes(ptx::Module module, ptx::FunctionId kernel, Context& context,
                         std::initializer_list<Pass<Context>> passes) {
  for (const Pass<Context>& pass : passes) {
    if (auto version = pass.run(module, kernel, context))
      module.functions[kernel] = std::move(*version);
  }
  return std::move(module.functions[kernel]);
}

}  // namespace lanewise::transform
