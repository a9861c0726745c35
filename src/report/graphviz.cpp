#include "report/graphviz.hpp"

#include "support/error.hpp"
#include "support/file.hpp"
#include "support/process.hpp"
#include "support/text.hpp"

namespace lanewise::report {

std::string run_dot(const std::string& text, const std::string& format,
                    const std::string& alternative) {
  if (!find_program("dot")) {
    throw InputError({}, "control-flow graphs need Graphviz's `dot`, which is not in PATH",
                     "install the package graphviz" + alternative);
  }
  const TemporaryDirectory directory;
  const std::filesystem::path file = directory.path() / "graphs.dot";
  write_file_atomically(file, text);
  ProcessResult result = capture_process({{"dot", "-T" + format, file}});
  if (result.status != 0) {
    throw InputError({}, "Graphviz could not lay out a graph: " + std::string(trim(result.errors)),
                     "choose fewer kernels with --kernel" + alternative);
  }
  return std::move(result.output);
}

}  // namespace lanewise::report
