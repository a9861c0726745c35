// A saved corpus: the signatures of its kernels, in a file that is searched where it lies.
//
// The file is little-endian: "LWINDEX\n", the version, the number of kernels, an XXH3 checksum of
// the rest, and then each kernel as a run of arrays, each led by its length and padded to 4 bytes.
#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "similarity/measures.hpp"
#include "toolchain/mapped_file.hpp"

namespace lanewise::similarity {

// Changes whenever the layout or any feature does, since old features do not compare with new.
inline constexpr std::uint32_t kIndexVersion = 1;

bool is_index(std::string_view bytes);

// Atomically.
void write_index(const std::filesystem::path& path, std::span<const Kernel> kernels);

struct Neighbour {
  Identity identity;
  double distance = 0;
};

class Index {
 public:
  // A file that is no index, is damaged or is of another version is an InputError.
  explicit Index(const std::filesystem::path& path);

  std::size_t size() const { return records_.size(); }
  Identity identity(std::size_t kernel) const;
  Signature signature(std::size_t kernel) const;

  // Nearest first; equals in the index's order.
  std::vector<Neighbour> nearest(const Signature& wanted, Measure measure, std::size_t count,
                                 unsigned threads = 0) const;

 private:
  struct Record {
    std::span<const char> file;
    std::span<const char> name;
    std::span<const std::uint32_t> facts;
    std::span<const Feature> features;
    std::span<const Feature> opcodes;
    std::span<const std::uint32_t> row_starts;
    std::span<const TransitionMatrix::Entry> entries;
    std::span<const Mix> mixes;
  };

  std::string name_;
  toolchain::MappedFile file_;
  std::vector<Record> records_;
};

}  // namespace lanewise::similarity
