#include "sweep/launch_key.hpp"

#include <fmt/core.h>

#include "toolchain/mapped_file.hpp"
#include "toolchain/tool_cache.hpp"

namespace lanewise::sweep {
namespace {

using target::Formula;
using target::ValueSpec;

class KeyWriter {
 public:
  explicit KeyWriter(const target::Names& names) : names_(names) {}

  std::string text;

  template <class... Parts>
  void add_all(const Parts&... parts) {
    (add(parts), ...);
  }

 private:
  void add(const std::string& part) { text += fmt::format("{}:{}", part.size(), part); }
  void add(int number) { add(std::to_string(number)); }
  void add(const Formula& formula) { add(value_text(formula, names_)); }
  void add(const std::optional<Formula>& formula) { formula ? add(*formula) : add(std::string()); }

  void add(const std::filesystem::path& file) {
    add(file.empty() ? "" : toolchain::digest(toolchain::MappedFile(file).bytes()));
  }

  template <class T>
  void add(const std::vector<T>& list) {
    add(std::to_string(list.size()));
    for (const T& item : list) add(item);
  }

  void add(const ValueSpec& spec) {
    add_all(spec.name, spec.type, spec.value, spec.fields, spec.is_buffer, spec.count,
            static_cast<int>(spec.fill), spec.data, spec.file, spec.min, spec.max, spec.seed,
            spec.expected_file, spec.expected_data, spec.relative_tolerance,
            spec.absolute_tolerance);
  }

  const target::Names& names_;
};

}  // namespace

std::string launch_key(const Launch& launch) {
  const target::LaunchFile& file = launch.file;
  KeyWriter writer(launch.configuration.names);
  writer.add_all(file.kernel.text, file.grid, file.block, file.shared_bytes, file.seed,
                 file.cooperative, file.arguments, file.symbols);
  return writer.text;
}

}  // namespace lanewise::sweep
