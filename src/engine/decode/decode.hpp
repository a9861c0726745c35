// The decoder's pipeline: a kernel's PTX to its Code.
#pragma once

#include <memory>

#include "engine/decode/symbols.hpp"
#include "engine/program.hpp"

namespace lanewise::engine {

// Throws InputError at the first instruction that the kernel needs and the engine cannot run.
Kernel decode(const std::shared_ptr<const ptx::Module>& module, ptx::FunctionId kernel,
              const Symbols& symbols, DeviceMemory& memory, const DecodeOptions& options);

}  // namespace lanewise::engine
