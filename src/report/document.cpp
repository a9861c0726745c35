#include "report/document.hpp"

#include "support/demangle.hpp"
#include "support/output_path.hpp"

namespace lanewise::report {

Json new_document() { return Json::object({{"schema", 1}}); }

Json named_kernel(const std::string& symbol) {
  return Json::object({{"name", symbol}, {"demangled", demangle(symbol)}});
}

Json place_json(const Location& where) {
  return Json::object({{"file", where.file}, {"line", where.line}});
}

void write_document(const std::filesystem::path& path, const Json& document) {
  write_output(path, document.dump());
}

}  // namespace lanewise::report
