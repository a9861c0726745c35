// The verdicts that deserve a user's attention: one finding for each rule and source line, worded
// and ranked.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "findings/static_verdicts.hpp"

namespace lanewise::findings {

// An `aside` is shown only on request.
enum class Level : std::uint8_t { warning, remark, aside };
std::string_view name_of(Level level);

enum class Rule : std::uint8_t {
  divergent_barrier,
  divergent_warp_operation,
  unknown_code,
  uncoalesced_access,
  bank_conflict,
  divergent_branch,
  irregular_access,
  divergent_constant,
  block_shape,
  bounds_check,
};

struct RuleInfo {
  std::string_view id;
  Level level;
  std::string_view summary;
  std::string_view advice;
};

inline constexpr std::array<RuleInfo, 10> kRules{{
    {"divergent-barrier", Level::warning, "A barrier that some threads of the block may not reach",
     "keep the barrier outside the condition, and put only the work inside it"},
    {"divergent-warp-operation", Level::warning,
     "An operation of all 32 lanes that some lanes may not reach",
     "do it in all lanes, or name only those that come: take a ballot of the condition before the "
     "branch"},
    {"unknown-code", Level::warning, "An instruction or function whose effects are unknown", ""},
    {"uncoalesced-access", Level::warning, "Neighbouring lanes access global memory far apart",
     "let threadIdx.x run along the innermost index, use one array for each field, or go through "
     "shared memory"},
    {"bank-conflict", Level::warning,
     "Several lanes access different words of one shared-memory bank",
     "pad each row by one element, or let threadIdx.x run along the innermost index"},
    {"divergent-branch", Level::remark, "A branch that can split a warp", ""},
    {"irregular-access", Level::remark, "An address that follows no fixed step from lane to lane",
     ""},
    {"divergent-constant", Level::remark, "Lanes read different addresses of constant memory",
     "keep the table in global or shared memory"},
    {"block-shape", Level::aside, "A branch that is uniform for the usual shapes of block",
     "give the block's shape with --block"},
    {"bounds-check", Level::aside, "A branch that splits only the warps at an edge", ""},
}};

constexpr const RuleInfo& info(Rule rule) { return kRules[static_cast<int>(rule)]; }

struct StaticFinding {
  Rule rule = Rule::divergent_branch;
  Level level = Level::remark;
  Location line;
  std::string message;
  std::string observation;  // empty without a profile
  std::vector<Note> notes;
  double weight = 0;  // orders findings of one level
};

struct KernelAnalysis {
  KernelVerdicts verdicts;
  std::vector<StaticFinding> findings;  // the gravest first
};

std::vector<StaticFinding> find_problems(const KernelVerdicts& verdicts);

}  // namespace lanewise::findings
