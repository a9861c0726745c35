// Reads the TOML of launch, device and machine files, with errors that users can act on. What calls
// the library is inline, so that only the readers link it.
#pragma once

#include <fmt/core.h>
#include <toml++/toml.h>

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "support/error.hpp"
#include "support/text.hpp"

namespace lanewise {

// Throws InputError for what the library would overflow the stack on, or would take as it is: a key
// with too many parts, and invalid bytes outside comments.
void check_toml_text(std::string_view text, const std::string& file);

// The library's error, or if its line has a character that is not what it seems, one about that.
InputError toml_error(std::string_view text, const Location& where, std::string_view description,
                      std::string_view kind);

// `text` has been through normalize_text, and `kind` is such as "a device file". Throws InputError.
inline toml::table parse_toml(std::string_view text, const std::string& file,
                              std::string_view kind) {
  check_toml_text(text, file);
  try {
    return toml::parse(text);
  } catch (const toml::parse_error& error) {
    throw toml_error(text, {file, error.source().begin.line}, error.description(), kind);
  }
}

// A value of a file, with the keys that lead to it. Everything throws InputError at its line. The
// parsed table and the file's name must outlive it.
struct TomlEntry {
  const std::string& file;
  const toml::node& node;
  std::string key;  // "core.clock_ghz"; empty for the whole file

  Location where() const { return {file, node.source().begin.line}; }
  // "file:line: error: key: cause".
  InputError error(const std::string& cause, const std::string& fix = {}) const {
    return {where(), fmt::format("{}: {}", key, cause), fix};
  }

  const toml::table& table() const {
    if (!node.is_table()) throw error("expected a table", fmt::format("write it as [{}]", key));
    return *node.as_table();
  }
  std::optional<TomlEntry> find(std::string_view name) const {
    const toml::node* found = table().get(name);
    return found != nullptr ? std::optional(TomlEntry{file, *found, key_of(name)}) : std::nullopt;
  }
  TomlEntry require(std::string_view name, const std::string& fix) const {
    if (auto found = find(name)) return *found;
    throw InputError(where(), fmt::format("the key '{}' is missing", key_of(name)), fix);
  }
  std::vector<std::pair<std::string, TomlEntry>> members() const {
    std::vector<std::pair<std::string, TomlEntry>> result;
    for (const auto& [name, value] : table())
      result.emplace_back(name.str(), TomlEntry{file, value, key_of(name)});
    return result;
  }
  // `names` has commas between them.
  void allow_only(std::string_view names) const {
    const std::vector<std::string_view> known = split(names, ',');
    for (const auto& [name, member] : members()) {
      if (std::ranges::count(known, name, trim) != 0) continue;
      throw member.error("this key is not known here", fmt::format("use {}", names));
    }
  }

  // A list's items; anything else is a list of one.
  std::vector<TomlEntry> items() const {
    if (!node.is_array()) return {*this};
    std::vector<TomlEntry> result;
    for (const toml::node& item : *node.as_array()) result.push_back({file, item, key});
    return result;
  }
  std::vector<TomlEntry> tables() const {
    if (node.is_array_of_tables() || (node.is_array() && node.as_array()->empty())) return items();
    throw error("expected a list of tables",
                fmt::format("write [[{}]], in double brackets, above each", key));
  }

  std::string text() const {
    if (!node.is_string()) throw error("expected text in quotes");
    return **node.as_string();
  }

 private:
  std::string key_of(std::string_view name) const {
    return fmt::format("{}{}{}", key, key.empty() ? "" : ".", name);
  }
};

}  // namespace lanewise
