#include "model/prediction.hpp"

namespace lanewise::model {
namespace {

struct BoundWords {
  std::string_view name;
  std::string_view description;
};

constexpr auto kBounds = std::to_array<BoundWords>({
    {"issue", "instruction issue"},
    {"fp32", "FP32 arithmetic"},
    {"integer", "integer and logic instructions"},
    {"integer_multiply", "integer multiplication"},
    {"fp16", "FP16 arithmetic"},
    {"fp64", "FP64 arithmetic"},
    {"special", "special functions and conversions"},
    {"tensor", "the tensor cores"},
    {"instruction_cache", "instruction fetch"},
    {"load_store", "the load-store units"},
    {"shared_memory", "shared memory bandwidth"},
    {"l1", "L1 bandwidth"},
    {"constant", "the constant cache"},
    {"texture", "the texture units"},
    {"l2", "L2 bandwidth"},
    {"dram", "DRAM bandwidth"},
    {"atomics", "atomics on one address"},
    {"latency", "latency"},
    {"launch", "launch cost"},
});
static_assert(kBounds.size() == static_cast<std::size_t>(Bound::launch) + 1);

}  // namespace

std::string_view name_of(Bound bound) { return kBounds.at(static_cast<std::size_t>(bound)).name; }

std::string_view describe(Bound bound) {
  return kBounds.at(static_cast<std::size_t>(bound)).description;
}

}  // namespace lanewise::model
