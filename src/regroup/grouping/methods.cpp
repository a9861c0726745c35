#include "regroup/grouping/methods.hpp"

#include <algorithm>
#include <bit>
#include <numeric>

#include "engine/op.hpp"
#include "jobs/parallel.hpp"
#include "regroup/grouping/greedy.hpp"

namespace lanewise::regroup {
namespace {

using engine::kWarpSize;
using Items = std::span<std::uint32_t>;

constexpr unsigned kWordBits = 32;
// The greedy methods take time in the square of this, for each cell.
constexpr std::size_t kCellVectors = 128;
constexpr std::size_t kSampleSize = 256;

// Equal keys keep their items in order, which keeps what there is of coalescing.
void sort_by(Items items, const auto& key_of) {
  std::vector<std::uint64_t> pairs(items.size());
  std::ranges::transform(items, pairs.begin(), [&](std::uint32_t item) {
    return std::uint64_t{key_of(item)} << kWordBits | item;
  });
  std::ranges::sort(pairs);
  std::ranges::copy(pairs, items.begin());
}

// Calls `visit` on each run of items with one vector.
void for_each_run(const BlockVectors& vectors, Items items, const auto& visit) {
  for (std::size_t begin = 0, end = 0; begin < items.size(); begin = end) {
    const std::uint32_t rank = vectors.rank_of(items[begin]);
    while (end < items.size() && vectors.rank_of(items[end]) == rank) ++end;
    visit(items.subspan(begin, end - begin));
  }
}

// Moves the whole warps of identical vectors to the front, and gives the other items.
Items retire_identical(const BlockVectors& vectors, Items items) {
  std::vector<std::uint32_t> whole;
  std::vector<std::uint32_t> rest;
  for_each_run(vectors, items, [&](Items run) {
    const auto cut = run.end() - run.size() % kWarpSize;
    whole.insert(whole.end(), run.begin(), cut);
    rest.insert(rest.end(), cut, run.end());
  });
  std::ranges::copy(rest, std::ranges::copy(whole, items.begin()).out);
  return items.last(rest.size());
}

std::size_t widest_column(const BlockVectors& vectors, Items items) {
  const std::vector<Column>& columns = vectors.columns();
  std::vector<double> sums(columns.size());
  std::vector<double> squares(columns.size());
  const std::size_t samples = std::min(items.size(), kSampleSize);
  for (std::size_t i = 0; i < samples; ++i) {
    const auto counts = vectors.vector(vectors.rank_of(items[i * items.size() / samples]));
    for (std::size_t c = 0; c < columns.size(); ++c) {
      const double cost = columns[c].cost * counts[c];
      sums[c] += cost;
      squares[c] += cost * cost;
    }
  }
  for (std::size_t c = 0; c < columns.size(); ++c) squares[c] -= sums[c] * sums[c] / samples;
  return std::ranges::max_element(squares) - squares.begin();
}

// Halves the items along their widest column, as a k-d tree does, until a method can afford them.
// Identical vectors lie side by side before and after.
void split_into_cells(const BlockVectors& vectors, Items items, std::vector<Items>& cells) {
  std::size_t distinct = items.size();
  if (items.size() < kCellVectors * kWarpSize) {
    distinct = 0;
    for_each_run(vectors, items, [&](Items) { ++distinct; });
  }
  if (distinct <= kCellVectors) return cells.push_back(items);

  const std::size_t column = widest_column(vectors, items);
  const auto count_of = [&](std::uint32_t item) {
    return vectors.vector(vectors.rank_of(item))[column];
  };
  const std::size_t half = items.size() / 2 / kWarpSize * kWarpSize;
  {
    std::vector<std::uint32_t> counts(items.size());
    std::ranges::transform(items, counts.begin(), count_of);
    std::vector<std::uint32_t> ordered = counts;
    std::ranges::nth_element(ordered, ordered.begin() + half, std::greater{});
    const std::uint32_t median = ordered[half];
    std::size_t ties = half - std::ranges::count_if(counts, [&](auto n) { return n > median; });
    std::size_t upper = 0;
    std::size_t lower = half;
    for (std::size_t i = 0; i < items.size(); ++i) {
      const bool takes_tie = counts[i] == median && ties != 0;
      ties -= takes_tie;
      ordered[counts[i] > median || takes_tie ? upper++ : lower++] = items[i];
    }
    std::ranges::copy(ordered, items.begin());
  }
  split_into_cells(vectors, items.first(half), cells);
  split_into_cells(vectors, items.subspan(half), cells);
}

void group_greedily(const BlockVectors& vectors, Method method, Items items, unsigned threads) {
  std::vector<Items> cells;
  split_into_cells(vectors, retire_identical(vectors, items), cells);
  jobs::for_each_index(cells.size(), threads, [&](std::size_t i) {
    (method == Method::greedy ? group_by_merging : group_around_seeds)(vectors, cells[i]);
  });
}

// `items` come as groups of 32, but for the last. Where a block ends in a part of a warp, the
// cheapest groups are cut up to fill those.
void place_groups(const BlockVectors& vectors, Items items, std::size_t block_threads) {
  std::vector<std::pair<double, std::size_t>> groups;
  for (std::size_t at = 0; at + kWarpSize <= items.size(); at += kWarpSize) {
    groups.emplace_back(-vectors.warp_cost(items.subspan(at, kWarpSize)), at);
  }
  std::ranges::sort(groups);
  std::vector<std::uint32_t> ordered(items.begin(), items.end());
  for (std::size_t i = 0; i < groups.size(); ++i) {
    std::copy_n(items.begin() + groups[i].second, kWarpSize, ordered.begin() + i * kWarpSize);
  }
  auto whole = ordered.begin();
  auto parts = ordered.end() - items.size() / block_threads * (block_threads % kWarpSize);
  for (std::size_t at = 0, size = 0; at < items.size(); at += size) {
    size = std::min<std::size_t>(kWarpSize, block_threads - at % block_threads);
    auto& from = size == kWarpSize ? whole : parts;
    std::sort(from, from + size);
    std::copy_n(from, size, items.begin() + at);
    from += size;
  }
}

// `arrange` gets a window's items and its share of the host's threads.
Table arrange_windows(const Shape& shape, Window window, unsigned threads, const auto& arrange) {
  Table table{shape, window, std::vector<std::uint32_t>(shape.threads())};
  std::iota(table.items.begin(), table.items.end(), 0);
  const std::size_t size = threads_in(window, shape);
  const std::size_t windows = (table.items.size() + size - 1) / size;
  if (threads == 0 || threads > jobs::usable_cores()) threads = jobs::usable_cores();
  jobs::for_each_index(windows, threads, [&](std::size_t index) {
    const Items rest = Items(table.items).subspan(index * size);
    arrange(rest.first(std::min(size, rest.size())), (threads + windows - 1) / windows);
  });
  return table;
}

unsigned window_bits(const Shape& shape, Window window) {
  return std::bit_width((shape.threads() - 1) / threads_in(window, shape));
}

}  // namespace

std::string_view name_of(Method method) {
  constexpr std::string_view kNames[] = {"sort", "greedy", "greedy-max"};
  return kNames[static_cast<int>(method)];
}

Table make_table(const BlockVectors& vectors, Method method, const Shape& shape, Window window,
                 unsigned threads) {
  return arrange_windows(shape, window, threads, [&](Items items, unsigned share) {
    sort_by(items, [&](std::uint32_t item) { return vectors.rank_of(item); });
    if (method != Method::sort) group_greedily(vectors, method, items, share);
    place_groups(vectors, items, shape.block.count());
  });
}

unsigned sorted_bits(unsigned key_bits, const Shape& shape, Window window) {
  return std::min(kWordBits, key_bits + window_bits(shape, window));
}

Table sort_by_keys(std::span<const std::uint32_t> keys, unsigned key_bits, const Shape& shape,
                   Window window, unsigned threads) {
  const unsigned dropped =
      key_bits + window_bits(shape, window) - sorted_bits(key_bits, shape, window);
  return arrange_windows(shape, window, threads, [&](Items items, unsigned /*share*/) {
    sort_by(items, [&](std::uint32_t item) { return keys[item] >> dropped; });
  });
}

// include/lanewise/regroup.cuh does the same on the device.
std::optional<Table> spread_warps(const Table& table) {
  const std::size_t size = table.shape.block.count();
  const std::size_t warps = size / kWarpSize;
  const std::size_t window = threads_in(table.window, table.shape) / size;
  if (warps < 2 || window < 2) return std::nullopt;
  Table spread = table;
  for (std::size_t first = 0; first < table.shape.grid.count(); first += window) {
    const std::size_t blocks = std::min(window, table.shape.grid.count() - first);
    const auto place = [&](std::size_t warp) {
      return (first + warp / warps) * size + warp % warps * kWarpSize;
    };
    for (std::size_t to = 0; to < blocks * warps; ++to) {
      // A warp's place in its block picks its scheduler, so the costly ones take all places in
      // turn.
      const std::size_t block = to / warps;
      const std::size_t round = (to + block) % warps;
      const std::size_t from = round * blocks + (round % 2 == 0 ? block : blocks - 1 - block);
      std::copy_n(&table.items[place(from)], kWarpSize, &spread.items[place(to)]);
    }
  }
  return spread;
}

}  // namespace lanewise::regroup
