#include "regroup/output.hpp"

#include <algorithm>

#include "ptx/printer.hpp"
#include "support/file.hpp"
#include "support/output_path.hpp"

namespace lanewise::regroup {
namespace {

namespace fs = std::filesystem;

void claim_file(const fs::path& path, std::string_view bytes) {
  constexpr std::size_t kOpening = 30;
  if (path.extension() == ".ptx") return claim_output(path, Format::ptx);
  // The table of --table may be the very one that is written, but is not lost to another. The
  // target may include the header that is being made again, whose opening words tell it from a
  // header of the user's own.
  const bool is_ours =
      path.extension() == ".table"
          ? is_input(path) && read_file(path) == bytes
          : fs::is_regular_file(path) && read_file(path).starts_with(bytes.substr(0, kOpening));
  if (is_ours) return claim_update(path);
  claim_output(path);
}

}  // namespace

std::string header_name(const Study& study) { return study.code.stem + "_regroup.cuh"; }

std::string table_name(const Study& study, const Way& way) {
  return study.code.stem + '.' + way.name + ".table";
}

std::vector<std::string> write_files(const fs::path& folder, const Study& study,
                                     const std::string& digest) {
  const auto passed = [](const Way& way) { return way.best.has_value(); };
  if (study.has_mismatch() || std::ranges::none_of(study.ways, passed)) return {};
  const Way* device = study.on_device();
  const Trial& trial =
      device != nullptr && device->best ? device->best_trial() : study.ways[0].trials[0];
  std::vector<NamedText> files = runtime_headers();
  files.insert(files.begin(),
               {header_name(study), cuda_header(study.code, digest, trial.window, trial.spread)});
  files.push_back({study.code.stem + "_regroup.ptx", ptx::print(study.code.module)});
  for (const Way& way : study.ways) {
    if (way.kind == Way::Kind::method && way.best)
      files.push_back({table_name(study, way), table_bytes(way.table)});
  }
  std::vector<std::string> names;
  for (const auto& [name, bytes] : files) {
    claim_file(folder / name, bytes);
    names.push_back(name);
  }
  for (const auto& [name, bytes] : files) write_output(folder / name, bytes);
  return names;
}

}  // namespace lanewise::regroup
