#include "sweep/json_entry.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "support/text.hpp"
#include "support/typos.hpp"
#include "support/warning.hpp"

namespace lanewise::sweep {

struct JsonEntry::Document {
  std::string file;
  Json root;
  std::map<const Json*, std::uint32_t> lines;

  // `in_order` has a line for each value, as Json::parse lists them.
  void locate(const Json& value, const std::vector<std::uint32_t>& in_order) {
    lines.emplace(&value, in_order.at(lines.size()));
    if (value.is_array()) {
      for (const Json& element : value.elements()) locate(element, in_order);
    } else if (value.is_object()) {
      for (const auto& member : value.members()) locate(member.second, in_order);
    }
  }
};

namespace {

bool same_name(std::string_view a, std::string_view b) { return lower_case(a) == lower_case(b); }

InputError syntax_error(std::string_view text, const std::string& file, std::uint32_t line,
                        std::string_view message) {
  if (message.starts_with("parse error at line ")) message.remove_prefix(message.find(": ") + 2);
  const std::vector<std::string_view> lines = split(text, '\n');
  if (const auto odd = find_odd_character(line - 1 < lines.size() ? lines[line - 1] : "")) {
    return {{file, line}, fmt::format("column {} has {}", odd->column, odd->name), odd->fix};
  }
  return {{file, line},
          std::string(message.substr(0, 200)),
          "JSON has straight double quotes, no comments, and no comma before a closing bracket"};
}

}  // namespace

JsonEntry::JsonEntry(std::shared_ptr<const Document> document, const Json& value, std::string key)
    : document_(std::move(document)), value_(&value), key_(std::move(key)) {}

JsonEntry JsonEntry::parse(std::string_view text, const std::string& file) {
  const auto document = std::make_shared<Document>();
  document->file = file;
  std::vector<std::uint32_t> lines;
  try {
    document->root = Json::parse(text, lines);
  } catch (const JsonError& error) {
    throw syntax_error(text, file, lines.back(), error.what());
  }
  document->locate(document->root, lines);
  return {document, document->root, ""};
}

Location JsonEntry::where() const { return {document_->file, document_->lines.at(value_)}; }

InputError JsonEntry::error(const std::string& cause, const std::string& fix) const {
  return {where(), key_.empty() ? cause : fmt::format("{}: {}", key_, cause), fix};
}

const Json::Object& JsonEntry::members() const {
  if (!value_->is_object()) throw error("expected an object, in braces");
  return value_->members();
}

JsonEntry JsonEntry::member(const std::string& name, const Json& value) const {
  return {document_, value, key_.empty() ? name : fmt::format("{}.{}", key_, name)};
}

std::optional<JsonEntry> JsonEntry::find(std::string_view name) const {
  std::optional<JsonEntry> found;
  for (const auto& [key, value] : members()) {
    if (!same_name(key, name) || value.is_null()) continue;
    if (found) throw member(key, value).error("this key is given twice", "keep one");
    found = member(key, value);
  }
  return found;
}

JsonEntry JsonEntry::at(std::string_view name) const {
  if (std::optional<JsonEntry> found = find(name)) return *std::move(found);
  throw error(fmt::format("the key '{}' is missing", name));
}

void JsonEntry::allow_only(const std::vector<std::string>& names) const {
  for (const auto& entry : members()) {
    if (std::ranges::none_of(names, [&](auto& name) { return same_name(name, entry.first); })) {
      throw member(entry.first, entry.second)
          .error("this key is not known here", "use " + join(names, ", "));
    }
  }
}

void JsonEntry::expect_only(std::string_view names) const {
  const std::vector<std::string_view> known = split(names, ' ');
  for (const auto& entry : members()) {
    const std::string& key = entry.first;
    if (std::ranges::any_of(known, [&](auto name) { return same_name(name, key); })) continue;
    std::vector<std::string> meant;
    for (const std::string_view name : known) {
      if (resembles(key, name) && !find(name)) meant.emplace_back(name);
    }
    const JsonEntry unknown = member(key, entry.second);
    if (!meant.empty())
      throw unknown.error("this key is not known", "write " + join(meant, " or "));
    warn(unknown.where(), unknown.key() + ": this key is not known here, and is ignored");
  }
}

std::vector<JsonEntry> JsonEntry::items() const {
  if (!value_->is_array()) return {*this};
  std::vector<JsonEntry> result;
  for (const Json& element : value_->elements()) {
    result.push_back({document_, element, fmt::format("{}[{}]", key_, result.size())});
  }
  return result;
}

std::string JsonEntry::text() const {
  return value_->is_string() ? value_->string() : value_->dump(false);
}

}  // namespace lanewise::sweep
