// The assignment of opcodes to pipes follows the pipeline descriptions in NVIDIA's Nsight Compute
// profiling guide. Latencies are typical of those that Jia et al. measured on Volta and Turing.
#include "model/pipes.hpp"

#include <algorithm>
#include <cstdlib>
#include <initializer_list>

namespace lanewise::model {
namespace {

using toolchain::SassInstruction;

constexpr double kLanes = kWarpSize;
constexpr double kSpecialLatency = 16;
constexpr double kFp64Latency = 24;
constexpr double kTensorLatency = 18;
constexpr double kOtherLatency = 20;  // such as a special register's

bool is_one_of(const SassInstruction& instruction, std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, instruction.opcode) != names.end();
}

bool has_one_of(const SassInstruction& instruction, std::initializer_list<std::string_view> names) {
  return std::ranges::any_of(names, [&](std::string_view name) { return instruction.has(name); });
}

unsigned access_bytes(const SassInstruction& instruction) {
  if (is_one_of(instruction, {"LDSM", "STSM"}))
    return instruction.has("4") ? 16 : instruction.has("2") ? 8 : 4;
  if (instruction.has("256")) return 32;
  if (instruction.has("128")) return 16;
  return has_one_of(instruction, {"64", "F64", "S64", "U64"}) ? 8 : 4;
}

MemoryPath path_of(const SassInstruction& instruction) {
  using enum MemoryPath;
  if (is_one_of(instruction, {"LDG", "STG", "ATOMG", "RED", "REDG", "LDGSTS"})) return global;
  if (is_one_of(instruction, {"LDS", "STS", "ATOMS", "LDSM", "STSM"})) return shared;
  if (is_one_of(instruction, {"LD", "ST", "ATOM"})) return generic;
  if (is_one_of(instruction, {"LDL", "STL"})) return local;
  if (is_one_of(instruction, {"SHFL", "MATCH", "MOVM"})) return shuffle;
  if (is_one_of(instruction, {"TEX", "TLD", "TLD4", "TXD", "SULD", "SUST"})) return texture;
  return instruction.opcode == "LDC" ? constant : none;
}

// The shape is a modifier: 16816 is m = 16, n = 8 and k = 16.
double multiply_adds(const SassInstruction& instruction) {
  for (const std::string& modifier : instruction.modifiers) {
    const bool is_tall = modifier.starts_with("168");
    if (!is_tall && !modifier.starts_with("88")) continue;
    return (is_tall ? 16 : 8) * 8 * std::max(std::strtod(&modifier[is_tall ? 3 : 2], nullptr), 1.0);
  }
  return 1024;
}

Operation tensor_operation(const SassInstruction& instruction, const Rates& rates) {
  const double products = multiply_adds(instruction);
  double rate = instruction.has("F32") ? rates.tensor_f32 : rates.tensor_f16;
  if (instruction.has("TF32")) rate /= 2;
  if (instruction.opcode == "IMMA") rate *= has_one_of(instruction, {"S4", "U4"}) ? 4 : 2;
  if (instruction.opcode == "BMMA") rate *= 16;
  if (instruction.opcode == "DMMA") rate = 2 * rates.fp64;
  // Halves in a tensor core take about an eighth of an FP32 instruction's energy.
  return {Bound::tensor, products / rate, kTensorLatency, 2 * products / kLanes,
          products / kLanes / 8 * rates.tensor_f16 / rate};
}

Operation arithmetic(const SassInstruction& instruction, const Rates& rates) {
  const auto on = [](Bound pipe, double rate, double latency, double flops, double energy) {
    return Operation{pipe, kLanes / rate, latency, flops, energy};
  };
  const double flops = instruction.opcode.find("FMA") == 1 ? 2 : 1;
  if (is_one_of(instruction, {"FFMA", "FMUL", "FADD", "FSWZADD"}))
    return on(Bound::fp32, rates.fp32, 0, flops, 1);
  if (is_one_of(instruction, {"IMAD", "IMUL", "IDP"})) {
    const double passes = has_one_of(instruction, {"WIDE", "HI"}) ? 2 : 1;
    return on(Bound::integer_multiply, rates.integer_multiply / passes, 0, 0, passes);
  }
  // ptxas loads a constant with HFMA2 R, -RZ, RZ, CONSTANT where that pipe is the idlest.
  if (instruction.opcode == "HFMA2" && instruction.operands.size() > 1 &&
      instruction.operands[1].text == "-RZ")
    return on(Bound::fp16, rates.fp16_pairs, kTensorLatency, 0, 0.5);
  if (is_one_of(instruction, {"HFMA2", "HADD2", "HMUL2", "HSETP2", "HSET2"}))
    return on(Bound::fp16, rates.fp16_pairs, kTensorLatency, 2 * flops, 1);
  if (is_one_of(instruction, {"DFMA", "DADD", "DMUL", "DSETP", "DMNMX"}))
    return on(Bound::fp64, rates.fp64, kFp64Latency, instruction.opcode == "DSETP" ? 0 : flops, 3);
  if (is_one_of(instruction, {"F2F", "F2I", "I2F", "FRND"}) &&
      has_one_of(instruction, {"F64", "S64", "U64"}) && rates.fp64 < rates.special) {
    return on(Bound::fp64, rates.fp64, kFp64Latency, 0, 2);
  }
  if (is_one_of(instruction, {"MUFU", "F2F", "F2I", "I2F", "FRND", "POPC", "FLO", "BREV"}))
    return on(Bound::special, rates.special, kSpecialLatency, 0, 2);
  if (is_one_of(instruction, {"HMMA", "IMMA", "DMMA", "BMMA"}))
    return tensor_operation(instruction, rates);
  const bool needs_no_lanes =
      instruction.opcode.starts_with('U') ||
      is_one_of(instruction,
                {"BRA",   "BRX",   "JMP",       "CALL",   "RET",      "EXIT",  "NOP",
                 "BSSY",  "BSYNC", "BREAK",     "BMOV",   "WARPSYNC", "YIELD", "BAR",
                 "S2R",   "S2UR",  "R2UR",      "DEPBAR", "MEMBAR",   "CCTL",  "ERRBAR",
                 "VOTEU", "REDUX", "LDGDEPBAR", "LDCU",   "NANOSLEEP"});
  if (needs_no_lanes) return {.latency = kOtherLatency};
  return on(Bound::integer, rates.integer, kOtherLatency, 0, 0.5);
}

}  // namespace

Operation operation_of(const SassInstruction& instruction, const Rates& rates) {
  const MemoryPath path = path_of(instruction);
  if (path == MemoryPath::none) return arithmetic(instruction, rates);
  Operation operation{
      .pipe = Bound::load_store,
      .cycles = kLanes / rates.load_store,
      .path = path,
      .is_store = instruction.opcode.starts_with("ST") || instruction.opcode == "SUST",
      .is_atomic = is_one_of(instruction, {"ATOM", "ATOMG", "ATOMS", "RED", "REDG"}),
      .bytes = access_bytes(instruction)};
  if (path == MemoryPath::texture) {
    operation.pipe = Bound::texture;
    operation.cycles = kLanes / rates.texture;
  } else if (path == MemoryPath::constant) {
    operation.pipe = Bound::constant;
  }
  return operation;
}

}  // namespace lanewise::model
