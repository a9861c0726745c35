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

bool write(std::ostream& stream, const auto& value) {
  try {
    cereal::BinaryOutputArchive{stream}(value);
  } catch (const cereal::Exception&) {
    return false;
  }
  return stream.flush().good();
}

bool read(std::istream& stream, auto& value) {
  try {
    cereal::BinaryInputArchive{stream}(value);
  } catch (const std::exception&) {  // a damaged length is a bad_alloc or a length_error
    return false;
  }
  return true;
}

bool write_file(const std::string& path, const auto& value) {
  std::ofstream stream(path, std::ios::binary);
  return write(stream, value);
}

bool read_file(const std::string& path, auto& value) {
  std::ifstream stream(path, std::ios::binary);
  return read(stream, value);
}

std::string bytes_of(const auto& value) {
  std::ostringstream stream;
  write(stream, value);
  return std::move(stream).str();
}

}  // namespace

std::string to_bytes(const Bundle& bundle) { return bytes_of(bundle); }
std::string to_bytes(const Variant& variant) { return bytes_of(variant); }

std::optional<Bundle> bundle_from_bytes(const std::string& bytes) {
  std::istringstream stream(bytes);
  Bundle bundle;
  if (!read(stream, bundle)) return std::nullopt;
  return bundle;
}

bool save(const std::string& path, const Trace& trace) { return write_file(path, trace); }
bool load(const std::string& path, Trace& trace) { return read_file(path, trace); }
bool save(const std::string& path, const RunSettings& settings) {
  return write_file(path, settings);
}
bool load(const std::string& path, RunSettings& settings) { return read_file(path, settings); }

}  // namespace lanewise::mpi
