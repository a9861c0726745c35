#include "similarity/source_map.hpp"

#include <algorithm>

namespace lanewise::similarity {
namespace {

// Scheduling moves a few instructions of the caller's into inlined code.
constexpr double kNearlyAll = 0.85;

template <typename Key>
std::pair<Key, std::size_t> commonest(const std::map<Key, std::size_t>& counts) {
  return *std::ranges::max_element(counts, {}, [](const auto& entry) { return entry.second; });
}

}  // namespace

SourceMap::Id SourceMap::add(const std::string& file, std::uint32_t line, Id inlined_at) {
  const auto index = static_cast<std::uint32_t>(std::ranges::find(files_, file) - files_.begin());
  if (index == files_.size()) files_.push_back(file);
  const auto [entry, added] = known_.emplace(std::array{index, line, inlined_at}, places_.size());
  if (added) places_.push_back({index, line, 0, inlined_at});
  return entry->second;
}

SourceMap::Id SourceMap::add(std::span<const std::string> files,
                             std::span<const ptx::Origin> origins, std::uint32_t origin) {
  std::vector<std::uint32_t> chain;
  for (; origin != ptx::kNone && chain.size() < origins.size();
       origin = origins[origin].inlined_at) {
    chain.push_back(origin);
  }
  Id place = ptx::kNone;
  for (auto link = chain.rbegin(); link != chain.rend(); ++link) {
    const ptx::Origin& step = origins[*link];
    if (step.line != 0 && step.file < files.size()) place = add(files[step.file], step.line, place);
  }
  return place;
}

LineRange SourceMap::range(std::span<const Id> places) const {
  std::vector<std::vector<Id>> chains;  // each with its outermost call last
  for (Id place : places) {
    if (place == ptx::kNone) continue;
    std::vector<Id>& chain = chains.emplace_back();
    for (; place != ptx::kNone; place = places_[place].inlined_at) chain.push_back(place);
  }
  if (chains.empty()) return {};

  for (;;) {
    std::map<Id, std::size_t> calls{{ptx::kNone, 0}};
    for (const std::vector<Id>& chain : chains) calls[chain.back()] += chain.size() > 1 ? 1 : 0;
    const std::pair<Id, std::size_t> call = commonest(calls);
    if (call.second < kNearlyAll * chains.size()) break;
    std::erase_if(
        chains, [&](const auto& chain) { return chain.size() == 1 || chain.back() != call.first; });
    for (std::vector<Id>& chain : chains) chain.pop_back();
  }

  std::map<std::uint32_t, std::size_t> files;
  for (const std::vector<Id>& chain : chains) ++files[places_[chain.back()].file];
  const std::uint32_t file = commonest(files).first;
  LineRange range{files_[file], ptx::kNone, 0};
  for (const std::vector<Id>& chain : chains) {
    const ptx::Origin& place = places_[chain.back()];
    if (place.file != file) continue;
    range.first = std::min(range.first, place.line);
    range.last = std::max(range.last, place.line);
  }
  return range;
}

}  // namespace lanewise::similarity
