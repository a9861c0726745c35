#include "similarity/kernel.hpp"

#include <numeric>

#include "similarity/feature_extraction.hpp"

namespace lanewise::similarity {
namespace {

Mix mix_of(const FlowBlock& block) {
  Mix mix{};
  for (const Operation& operation : block.operations) {
    const Role role = role_of(operation.op);
    if (role == Role::index || role == Role::work) {
      ++mix[static_cast<std::size_t>(category_of(operation.op))];
    }
  }
  return mix;
}

Mix executed_mix(const FlowGraph& code, const std::vector<Mix>& mixes) {
  std::array<double, kCategories> sums{};
  for (std::size_t block = 0; block < mixes.size(); ++block) {
    for (std::size_t category = 0; category < kCategories; ++category) {
      sums[category] += code.blocks[block].frequency * mixes[block][category];
    }
  }
  const double total = std::reduce(sums.begin(), sums.end());
  Mix shares{};
  for (std::size_t category = 0; category < kCategories && total > 0; ++category) {
    shares[category] = static_cast<float>(sums[category] / total);
  }
  return shares;
}

}  // namespace

Kernel describe(FlowGraph code) {
  Kernel kernel;
  kernel.identity.profiled = code.profiled;
  kernel.identity.instructions = code.opcodes.size();
  for (const FlowBlock& block : code.blocks) {
    kernel.warp_instructions += block.frequency * block.instructions;
  }
  simplify(code);
  find_frequencies(code);

  ExtractedFeatures features = extract_features(code);
  Signature& signature = kernel.signature;
  signature.features = std::move(features.kernel);
  FeatureCounter opcodes;
  for (const std::uint64_t opcode : code.opcodes) opcodes.add(Family::operations, opcode);
  signature.opcodes = opcodes.finish(FeatureCounter::Scale::linear);

  kernel.body.successors = rooted_graph(code);
  for (std::size_t index = 0; index < code.blocks.size(); ++index) {
    FlowBlock& block = code.blocks[index];
    signature.transitions.add_row(block.successors, block.transitions);
    signature.mixes.push_back(mix_of(block));
    kernel.body.blocks.push_back({std::move(block.label), block.frequency, block.instructions,
                                  std::move(features.blocks[index]), std::move(block.places)});
  }
  kernel.body.sources = std::move(code.sources);
  kernel.executed_mix = executed_mix(code, signature.mixes);
  return kernel;
}

}  // namespace lanewise::similarity
