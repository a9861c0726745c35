#include <cereal/archives/binary.hpp>
#include <cereal/types/optional.hpp>
#include <cereal/types/string.hpp>
#include <cereal/types/vector.hpp>
#include <fstream>
#include <sstream>

#include "mpi/format/program.hpp"
#include "mpi/format/trace.hpp"

namespace lanewise::mpi {

// Records that come in millions are written as they lie in memory.
#define LANEWISE_PLAIN_RECORDS(Record)                                                         \
  static void save(cereal::BinaryOutputArchive& archive, const std::vector<Record>& records) { \
    archive(records.size());                                                                   \
    archive.saveBinary(records.data(), records.size() * sizeof(Record));                       \
  }                                                                                            \
  static void load(cereal::BinaryInputArchive& archive, std::vector<Record>& records) {        \
    std::size_t size = 0;                                                                      \
    archive(size);                                                                             \
    records.resize(size);                                                                      \
    archive.loadBinary(records.data(), size * sizeof(Record));                                 \
  }
LANEWISE_PLAIN_RECORDS(Event)
LANEWISE_PLAIN_RECORDS(Message)
LANEWISE_PLAIN_RECORDS(Ticks)
LANEWISE_PLAIN_RECORDS(Transfer)

namespace {

bool write(auto&& stream, const auto& value) {
  try {
    cereal::BinaryOutputArchive{stream}(value);
  } catch (const cereal::Exception&) {
    return false;
  }
  return stream.flush().good();
}

bool read(std::istream&& stream, auto& value) {
  try {
    cereal::BinaryInputArchive{stream}(value);
  } catch (const std::exception&) {  // a damaged length is a bad_alloc or a length_error
    return false;
  }
  return true;
}

}  // namespace

std::string to_bytes(const Bundle& bundle) {
  std::ostringstream stream;
  write(stream, bundle);
  return std::move(stream).str();
}

std::optional<Bundle> bundle_from_bytes(const std::string& bytes) {
  Bundle bundle;
  if (!read(std::istringstream(bytes), bundle)) return std::nullopt;
  return bundle;
}

bool save(const std::string& path, const Trace& trace) { return write(std::ofstream(path), trace); }
bool load(const std::string& path, Trace& trace) { return read(std::ifstream(path), trace); }
bool save(const std::string& path, const RunSettings& settings) {
  return write(std::ofstream(path), settings);
}
bool load(const std::string& path, RunSettings& settings) {
  return read(std::ifstream(path), settings);
}

}  // namespace lanewise::mpi
