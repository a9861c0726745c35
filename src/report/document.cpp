#include "report/document.hpp"

#include "support/demangle.hpp"
#include "support/output_path.hpp"

namespace lanewise::report {

Json new_document(Json::Object members) {
  members.emplace(members.begin(), "schema", 1);
  return Json::object(std::move(members));
}

Json named_kernel(const std::string& symbol) {
  return Json::object({{"name", symbol}, {"demangled", demangle(symbol)}});
}

Json place_json(const Location& where) {
  return Json::object({{"file", where.file}, {"line", where.line}});
}

Json text_or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

void write_document(const std::filesystem::path& path, const Json& document) {
  write_output(path, document.dump());
}

}  // namespace lanewise::report
