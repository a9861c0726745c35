// What every JSON document of Lanewise's has in common.
#pragma once

#include <filesystem>
#include <string>

#include "support/error.hpp"
#include "support/json.hpp"

namespace lanewise::report {

// An object that holds "schema" and then `members`.
Json new_document(Json::Object members = {});

// An object that holds a kernel's "name" and "demangled".
Json named_kernel(const std::string& symbol);

// An object that holds a "file" and a "line".
Json place_json(const Location& where);

Json text_or_null(const std::string& text);

template <class List, class Convert>
Json array_of(const List& list, const Convert& convert) {
  Json array = Json::array();
  for (const auto& element : list) array.push_back(convert(element));
  return array;
}

// Writes atomically. The path "-" is standard output.
void write_document(const std::filesystem::path& path, const Json& document);

}  // namespace lanewise::report
