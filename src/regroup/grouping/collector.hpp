// Gathers block vectors while the engine runs a launch.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "engine/events.hpp"
#include "regroup/grouping/block_vectors.hpp"
#include "regroup/grouping/table.hpp"

namespace lanewise::regroup {

class Collector final : public engine::Listener {
 public:
  // `counts` are those of an earlier run of the same launch. They tell which blocks to follow: at
  // most 32 columns, the costliest of those that may differ between threads.
  Collector(const ptx::Module& module, std::span<const engine::FunctionCounts> counts,
            const Shape& shape);

  std::unique_ptr<engine::BlockListener> on_block_start(std::uint64_t block) override;

  BlockVectors finish() &&;

 private:
  class Follower;

  Shape shape_;
  std::vector<Column> columns_;
  std::vector<std::vector<std::uint32_t>> column_of_;  // by function and block, or ptx::kNone
  std::vector<std::uint32_t> counts_;
};

}  // namespace lanewise::regroup
