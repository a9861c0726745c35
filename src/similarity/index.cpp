#include "similarity/index.hpp"

#include <fmt/core.h>
#include <xxhash.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "jobs/parallel.hpp"
#include "support/align.hpp"
#include "support/error.hpp"
#include "support/output_path.hpp"

namespace lanewise::similarity {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view kMagic = "LWINDEX\n";
constexpr std::size_t kFacts = 4;
constexpr std::size_t kAlignment = 4;
constexpr const char* kRebuild = "make it again with `lanewise similar --save-index`";

struct Header {
  std::array<char, kMagic.size()> magic;
  std::uint32_t version;
  std::uint32_t kernels;
  std::uint64_t checksum;
};

InputError damaged(const std::string& name) {
  return {{name}, "the index is cut short or damaged", kRebuild};
}

std::uint64_t checksum_of(std::string_view file) {
  return XXH3_64bits(file.data() + sizeof(Header), file.size() - sizeof(Header));
}

template <typename Range>
void put(std::string& bytes, const Range& elements) {
  const std::uint32_t count = elements.size();
  bytes.append(reinterpret_cast<const char*>(&count), sizeof count);
  bytes.append(reinterpret_cast<const char*>(elements.data()), std::span(elements).size_bytes());
  bytes.resize(align_up(bytes.size(), kAlignment));
}

// Takes an array off the front of `bytes`, if it is all there.
template <typename T>
bool take(std::string_view& bytes, std::span<const T>& elements) {
  std::uint32_t count = 0;
  if (bytes.size() < sizeof count) return false;
  std::memcpy(&count, bytes.data(), sizeof count);
  const std::size_t size = sizeof count + align_up(count * sizeof(T), kAlignment);
  if (bytes.size() < size) return false;
  elements = {reinterpret_cast<const T*>(bytes.data() + sizeof count), count};
  bytes.remove_prefix(size);
  return true;
}

Header read_header(std::string_view bytes, const std::string& name) {
  if (!is_index(bytes)) {
    throw InputError({name}, "this is not a Lanewise index",
                     "give a file that `lanewise similar --save-index FILE` wrote");
  }
  Header header{};
  if (bytes.size() < sizeof header) throw damaged(name);
  std::memcpy(&header, bytes.data(), sizeof header);
  if (header.version != kIndexVersion) {
    throw InputError({name},
                     fmt::format("the index has version {}, and this Lanewise uses version {}",
                                 header.version, kIndexVersion),
                     kRebuild);
  }
  if (header.checksum != checksum_of(bytes)) throw damaged(name);
  return header;
}

template <typename T>
std::vector<T> copy_of(std::span<const T> elements) {
  return {elements.begin(), elements.end()};
}

}  // namespace

bool is_index(std::string_view bytes) { return bytes.starts_with(kMagic); }

void write_index(const std::filesystem::path& path, std::span<const Kernel> kernels) {
  std::string bytes(sizeof(Header), '\0');
  for (const Kernel& kernel : kernels) {
    const Identity& identity = kernel.identity;
    put(bytes, identity.file);
    put(bytes, identity.name);
    put(bytes, std::array<std::uint32_t, kFacts>{identity.is_sass, identity.architecture,
                                                 identity.profiled, identity.instructions});
    put(bytes, kernel.signature.features);
    put(bytes, kernel.signature.opcodes);
    put(bytes, kernel.signature.transitions.row_starts);
    put(bytes, kernel.signature.transitions.entries);
    put(bytes, kernel.signature.mixes);
  }
  Header header{{}, kIndexVersion, static_cast<std::uint32_t>(kernels.size()), checksum_of(bytes)};
  std::ranges::copy(kMagic, header.magic.begin());
  std::memcpy(bytes.data(), &header, sizeof header);
  write_output(path, bytes);
}

Index::Index(const std::filesystem::path& path) : name_(path.string()), file_(path) {
  const Header header = read_header(file_.bytes(), name_);
  for (std::string_view rest = file_.bytes().substr(sizeof header); !rest.empty();) {
    Record& record = records_.emplace_back();
    const bool whole = take(rest, record.file) && take(rest, record.name) &&
                       take(rest, record.facts) && take(rest, record.features) &&
                       take(rest, record.opcodes) && take(rest, record.row_starts) &&
                       take(rest, record.entries) && take(rest, record.mixes);
    if (!whole || record.facts.size() != kFacts) throw damaged(name_);
  }
  if (records_.size() != header.kernels) throw damaged(name_);
}

Identity Index::identity(std::size_t kernel) const {
  const Record& record = records_.at(kernel);
  return {{record.file.begin(), record.file.end()},
          {record.name.begin(), record.name.end()},
          record.facts[0] != 0,
          record.facts[1],
          record.facts[2] != 0,
          record.facts[3]};
}

Signature Index::signature(std::size_t kernel) const {
  const Record& record = records_.at(kernel);
  const std::size_t blocks = record.mixes.size();
  if (blocks == 0 || record.row_starts.size() != blocks + 1 ||
      !std::ranges::is_sorted(record.row_starts) ||
      record.row_starts.back() != record.entries.size() ||
      std::ranges::any_of(record.entries,
                          [&](const auto& entry) { return entry.column >= blocks; })) {
    throw damaged(name_);
  }
  return {copy_of(record.features),
          copy_of(record.opcodes),
          {copy_of(record.row_starts), copy_of(record.entries)},
          copy_of(record.mixes)};
}

std::vector<Neighbour> Index::nearest(const Signature& wanted, Measure measure, std::size_t count,
                                      unsigned threads) const {
  const Query query(measure, wanted);
  const FeatureProbe probe(wanted.features);
  std::vector<std::pair<double, std::size_t>> ranking(size());
  jobs::for_each_index(size(), threads, [&](std::size_t kernel) {
    // The default measure needs no copy of the signature.
    ranking[kernel] = {measure == Measure::dataflow
                           ? dataflow_distance(probe.distances(records_[kernel].features))
                           : query.distance_to(signature(kernel)),
                       kernel};
  });
  count = std::min(count, ranking.size());
  std::ranges::partial_sort(ranking, ranking.begin() + count);
  std::vector<Neighbour> neighbours;
  for (const auto& [distance, kernel] : std::span(ranking).first(count)) {
    neighbours.push_back({identity(kernel), distance});
  }
  return neighbours;
}

}  // namespace lanewise::similarity
