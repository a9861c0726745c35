// Makes a copy of a kernel that takes its thread and block ids from a table.
#pragma once

#include <cstdint>
#include <string>

#include "regroup/code/legality.hpp"
#include "regroup/grouping/table.hpp"

namespace lanewise::regroup {

// The copy's last parameter. It traps unless the shape here is that of its launch.
struct TableArgument {
  std::uint64_t items = 0;  // the address of Table::items on the device
  ptx::Extent grid{};
  std::uint32_t block = 0;  // x + 2^11 y + 2^22 z
};

TableArgument table_argument(const Shape& shape, std::uint64_t items);

// The copy serves blocks like that of `shape`, in grids of any size that have no more dimensions
// than its. With Freedom::within_block it traps on an item of another block. Throws InputError if
// ids are read in a function that cannot be inlined.
ptx::FunctionId add_regrouped_kernel(ptx::Module& module, ptx::FunctionId kernel,
                                     const std::string& name, const Shape& shape, Freedom freedom);

}  // namespace lanewise::regroup
