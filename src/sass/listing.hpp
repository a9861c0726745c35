// The machine code of a cubin, from nvdisasm's listing and the cubin's own tables.
#pragma once

#include "sass/kernel.hpp"
#include "toolchain/machine_code.hpp"

namespace lanewise::sass {

struct Listing {
  std::uint32_t architecture = 0;
  std::vector<Section> sections;
  std::vector<std::string> files;
  std::vector<ptx::Origin> origins;
};

// The output of `nvdisasm -c`, without what only the cubin knows: the architecture, control codes,
// lines, parameters and literals. A line that cannot be read is an InputError at `name`.
Listing parse_listing(std::string_view text, const std::string& name);

// The chosen kernels (all, without `wanted`) and every device function, or nothing if no kernel is
// chosen. A failure is an InputError at `name`.
Listing disassemble(std::string_view cubin, const std::string& name,
                    const toolchain::KernelChoice& wanted = {});

struct Resources {
  std::uint32_t registers = 0;
  std::uint32_t shared_bytes = 0;  // static
  std::uint32_t stack_bytes = 0;
  std::uint64_t code_hash = 0;  // of the instructions and the number of registers
};

// Of a cubin that holds one kernel and what it calls.
Resources read_resources(std::string_view cubin, const std::string& kernel);

}  // namespace lanewise::sass
