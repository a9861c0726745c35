// Writes a function's micro-operations into the kernel's code as segments and Ops.
#pragma once

#include <cstdint>
#include <vector>

#include "engine/decode/micro.hpp"
#include "engine/decode/slots.hpp"

namespace lanewise::engine {

class Emitter {
 public:
  Emitter(Code& code, SimdTarget target) : code_(code), target_(target) {}

  // Returns the function's entry.
  const Segment* add(const MicroFunction& function, const FramePlan& plan,
                     const std::vector<std::vector<SegmentId>>& joins);

  // Points the segments at their Ops, which move no more.
  void finish();

 private:
  // A pattern that has been brought up to date, and still is.
  struct Probe {
    std::uint32_t index = 0;  // the value
    std::uint32_t scale = 0;
    unsigned bytes = 0;
    bool is_signed = false;
    std::uint32_t pattern = 0;

    bool operator==(const Probe&) const = default;
  };

  void add_ops(const MicroSegment& segment, const FramePlan& plan);
  Handler whole_warp_handler(const MicroSegment& segment) const;
  Op access_op(const Micro& micro, Op op);
  std::uint32_t pattern_for(const Micro& micro);

  Code& code_;
  SimdTarget target_;
  std::vector<std::uint32_t> first_ops_;  // for each segment; kNone if it has none
  std::vector<Probe> probes_;
};

}  // namespace lanewise::engine
