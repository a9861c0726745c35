// Holds every handler, on every target, to the bits of the scalar definitions.
#include <gtest/gtest.h>

#include <cstring>
#include <sstream>
#include <string>

#include "engine/arithmetic/bits.hpp"
#include "engine/arithmetic/handler_table.hpp"
#include "engine/arithmetic/samples.hpp"

namespace lanewise::engine {
namespace {

constexpr u32 kSlotBytes = kWarpSize * sizeof(u64);
constexpr u32 kResultSlot = 4;  // after those of the sources, and before one that must not change

struct Frame {
  alignas(64) std::byte bytes[6 * kSlotBytes];

  u64 get(u32 offset, Width width, unsigned lane) const {
    const std::size_t size = width == Width::b64 ? 8 : 4;
    u64 value = 0;
    std::memcpy(&value, bytes + offset + (width == Width::b1 ? 0 : lane * size), size);
    return width == Width::b1 ? value >> lane & 1 : value;
  }

  void set(u32 offset, Width width, unsigned lane, u64 value) {
    const std::size_t size = width == Width::b64 ? 8 : 4;
    if (width == Width::b1)
      value = (get(offset, Width::b32, 0) & ~(u64{1} << lane)) | value << lane;
    std::memcpy(bytes + offset + (width == Width::b1 ? 0 : lane * size), &value, size);
  }
};

// What the next handler in the chain was given.
struct Arrival {
  const Op* op = nullptr;
  LaneMask mask = 0;
};

void arrive(const Op* op, std::byte* /*frame*/, LaneMask mask, const u64* /*uniforms*/,
            Context* context) {
  *reinterpret_cast<Arrival*>(context) = {op, mask};
}

// What the sources of one trial hold. Ties and cancellations need them all to be of one kind. A NaN
// in an active lane takes f64 handlers off their vector path, so half of the trials have none.
class Flavour {
 public:
  explicit Flavour(Samples& samples)
      : samples_(samples), kind_(samples.below(Samples::kKinds + 1)), tameness_(samples.below(4)) {}

  u64 draw(Width width) {
    if (width == Width::b1) return samples_.below(2);
    const u64 kind = kind_ < Samples::kKinds ? kind_ : samples_.below(Samples::kKinds);
    const u64 value = samples_.word(width == Width::b64, kind);
    if (tameness_ < 2) return value;
    if ((value & kInfinity64) == kInfinity64) return value >> 2;
    return tameness_ == 2 ? value : value & ~kSign64;  // the root of a negative is a NaN too
  }

 private:
  Samples& samples_;
  u64 kind_;
  u64 tameness_;
};

LaneMask draw_mask(Samples& samples) {
  const auto any = static_cast<LaneMask>(samples.any());
  const LaneMask masks[] = {kAllLanes, kAllLanes, any, any, LaneMask{1} << (any % 32), 0};
  return masks[samples.below(6)];
}

// Runs one random case. Returns what went wrong, or nothing.
std::string trial(const PrimitiveInfo& primitive, unsigned mix, Handler handler, Samples& samples) {
  static Frame before;
  u64 uniforms[4] = {};
  Op chain[2] = {{handler, kResultSlot * kSlotBytes, samples.below(4) == 0 ? kAllLanes : 0},
                 {arrive}};
  Op& op = chain[0];
  Flavour flavour(samples);
  std::memset(before.bytes, static_cast<int>(samples.below(256)), sizeof before.bytes);
  for (u32 i = 0; i < 4 && primitive.sources[i] != Width::none; ++i) {
    const Width width = primitive.sources[i];
    const bool uniform = (mix >> i & 1) != 0;
    op.sources[i] = uniform ? i : i * kSlotBytes;
    uniforms[i] = flavour.draw(width);
    for (unsigned lane = 0; lane < kWarpSize && !uniform; ++lane) {
      before.set(op.sources[i], width, lane, flavour.draw(width));
    }
    if (!uniform && width == primitive.result && samples.below(4) == 0) op.result = op.sources[i];
  }

  const LaneMask mask = draw_mask(samples);
  Frame after = before;
  Arrival arrival;
  handler(chain, after.bytes, mask, uniforms, reinterpret_cast<Context*>(&arrival));
  if (arrival.op != chain + 1 || arrival.mask != mask) return "did not go on to the next operation";

  for (unsigned lane = 0; lane < kWarpSize; ++lane) {
    const u64 old = before.get(op.result, primitive.result, lane);
    const u64 actual = after.get(op.result, primitive.result, lane);
    after.set(op.result, primitive.result, lane, old);
    const bool active = (mask >> lane & 1) != 0;
    if (!active && op.scratch != 0) continue;
    u64 in[4] = {};
    for (u32 i = 0; i < 4 && primitive.sources[i] != Width::none; ++i) {
      in[i] =
          (mix >> i & 1) != 0 ? uniforms[i] : before.get(op.sources[i], primitive.sources[i], lane);
    }
    const u64 expected = active ? primitive.scalar(in[0], in[1], in[2], in[3]) : old;
    if (actual == expected) continue;
    std::ostringstream message;
    message << std::hex << "lane 0x" << lane << " of mask " << mask << " with sources " << in[0]
            << ' ' << in[1] << ' ' << in[2] << ' ' << in[3] << " gave " << actual << ", not "
            << expected;
    return message.str();
  }
  return std::memcmp(before.bytes, after.bytes, sizeof after.bytes) == 0
             ? ""
             : "wrote outside its result";
}

class Handlers : public testing::TestWithParam<SimdTarget> {};

TEST_P(Handlers, GiveTheReferenceBits) {
  Samples samples(2);
  for (std::size_t index = 0; index < kPrimitiveCount; ++index) {
    const auto primitive = static_cast<Primitive>(index);
    ASSERT_NE(find_handler(primitive, 0, GetParam()), nullptr) << info(primitive).name;
    for (unsigned mix = 0; mix < 16; ++mix) {
      const Handler handler = find_handler(primitive, mix, GetParam());
      const int trials = handler == nullptr ? 0 : mix == 0 ? 250 : 40;
      std::string problem;
      for (int i = 0; i < trials && problem.empty(); ++i) {
        problem = trial(info(primitive), mix, handler, samples);
      }
      EXPECT_EQ(problem, "") << info(primitive).name << " with uniform sources " << mix;
    }
  }
}

// A gang's handler must do to each of its frames what the reference does to that frame alone.
TEST_P(Handlers, GiveTheReferenceBitsToAGang) {
  Samples samples(3);
  for (std::size_t index = 0; index < kPrimitiveCount * 16 * 10; ++index) {
    const auto primitive = static_cast<Primitive>(index % kPrimitiveCount);
    const unsigned mix = index / kPrimitiveCount % 16;
    const Handler handler = find_gang_handler(primitive, mix, GetParam());
    if (handler == nullptr) continue;
    const PrimitiveInfo& about = info(primitive);
    Flavour flavour(samples);
    Frame frames[3] = {};
    u64 uniforms[4] = {};
    Op chain[2] = {{handler, kResultSlot * kSlotBytes, sizeof(Frame)}, {arrive}};
    for (u32 i = 0; i < 4 && about.sources[i] != Width::none; ++i) {
      chain[0].sources[i] = (mix >> i & 1) != 0 ? i : i * kSlotBytes;
      uniforms[i] = flavour.draw(about.sources[i]);
      for (unsigned n = 0; n < 3 * kWarpSize; ++n)
        frames[n % 3].set(i * kSlotBytes, about.sources[i], n / 3, flavour.draw(about.sources[i]));
    }
    Frame expected[3] = {frames[0], frames[1], frames[2]};
    for (int member = 0; member < 2; ++member) {
      run_member_by_lane(chain[0], expected[member].bytes, uniforms,
                         {primitive, static_cast<std::uint16_t>(mix)});
    }
    Arrival arrival;
    handler(chain, frames[0].bytes, 2, uniforms, reinterpret_cast<Context*>(&arrival));
    ASSERT_EQ(arrival.op, chain + 1);
    ASSERT_EQ(std::memcmp(frames, expected, sizeof frames), 0)
        << about.name << " with uniform sources " << mix;
  }
}

TEST_P(Handlers, CopyUniforms) {
  for (const Primitive copy : {Primitive::copy_1, Primitive::copy_32, Primitive::copy_64}) {
    EXPECT_NE(find_handler(copy, 1, GetParam()), nullptr) << info(copy).name;
  }
}

INSTANTIATE_TEST_SUITE_P(Targets, Handlers, testing::ValuesIn(simd_targets()),
                         [](const auto& test) { return std::string(name_of(test.param)); });

}  // namespace
}  // namespace lanewise::engine
