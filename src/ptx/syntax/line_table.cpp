#include "ptx/syntax/line_table.hpp"

#include "ptx/limits.hpp"
#include "ptx/syntax/constant.hpp"

namespace lanewise::ptx {

std::size_t LineTable::OriginHash::operator()(const Origin& origin) const {
  std::size_t hash = 0;
  for (const std::uint32_t part : {origin.file, origin.line, origin.column, origin.inlined_at}) {
    hash = (hash + part) * 0x9E3779B97F4A7C15;
  }
  return hash;
}

std::uint32_t LineTable::parse_file_number() {
  const auto [file, is_new] =
      files_.try_emplace(parse_count(lexer_, "a file's number"), module_.files.size());
  if (is_new) module_.files.emplace_back();
  return file->second;
}

void LineTable::parse_file() {
  const std::uint32_t file = parse_file_number();
  std::string path = string_value(lexer_.expect(Token::Kind::string, "a file's name in quotes"));
  if (lexer_.at(Token::Kind::string)) {  // the first was a directory
    const std::string name = string_value(lexer_.take());
    path = path.empty() || name.starts_with('/') ? name : path + '/' + name;
  }
  while (lexer_.accept(',')) parse_count(lexer_, "a file's time or size", ~std::uint64_t{0});
  module_.files[file] = std::move(path);
}

Origin LineTable::parse_place() {
  Origin place{.file = parse_file_number()};
  place.line = parse_count(lexer_, "a line number");
  place.column = parse_count(lexer_, "a column number");
  return place;
}

std::uint32_t LineTable::parse_loc() {
  const Origin place = parse_place();
  Origin origin = place;
  while (lexer_.accept(',')) {
    if (lexer_.accept("function_name")) {
      const std::string_view label =
          lexer_.at(".debug_str") ? lexer_.take()
                                  : lexer_.expect(Token::Kind::name, "a label in .debug_str");
      const StringReference name{label, parse_offset(lexer_)};
      origin.function = functions_.try_emplace(name, functions_.size()).first->second;
    } else if (lexer_.accept("inlined_at")) {
      origin.inlined_at = call_site(parse_place());
    } else {
      lexer_.fail_expecting("function_name or inlined_at");
    }
  }
  if (origin.inlined_at == kNone) origin.function = kNone;
  return function_->latest_at[place] = intern(origin);
}

// inlined_at gives only a place. The latest .loc there says where that was inlined in turn.
std::uint32_t LineTable::call_site(const Origin& place) {
  const auto latest = function_->latest_at.find(place);
  if (latest == function_->latest_at.end()) return intern(place);
  std::uint32_t site = latest->second;
  if (depths_[site] >= kMaxInlineDepth) {
    while (module_.origins[site].inlined_at != kNone) site = module_.origins[site].inlined_at;
  }
  return site;
}

std::uint32_t LineTable::intern(const Origin& origin) {
  const auto [entry, is_new] = function_->origins.try_emplace(origin, module_.origins.size());
  if (is_new) {
    module_.origins.push_back(origin);
    depths_.push_back(origin.inlined_at == kNone ? 0 : depths_[origin.inlined_at] + 1);
  }
  return entry->second;
}

void LineTable::parse_section() {
  if (lexer_.expect(Token::Kind::directive, "a section's name") == ".debug_str") {
    parse_strings();
  } else {
    lexer_.skip_braces();
  }
}

void LineTable::parse_strings() {
  lexer_.expect('{', "to open the section");
  string_labels_.emplace(".debug_str", 0);
  while (!lexer_.accept('}')) {
    if (lexer_.accept(".b8")) {
      do {
        strings_ += static_cast<char>(parse_integer_constant(lexer_));
      } while (lexer_.accept(','));
    } else if (lexer_.at(Token::Kind::end)) {
      lexer_.fail_expecting("'}' to close the section");
    } else {  // wider data holds no names
      const std::string_view label = lexer_.take();
      if (lexer_.accept(':')) string_labels_[label] = strings_.size();
    }
  }
}

void LineTable::finish() {
  // ptxas lets a .loc name a file that no .file declares. Such a place tells nothing.
  for (Origin& origin : module_.origins) {
    if (module_.files[origin.file].empty()) origin.line = 0;
  }
  module_.inlined_functions.resize(functions_.size());
  for (const auto& [reference, index] : functions_) {
    const auto label = string_labels_.find(reference.first);
    if (label == string_labels_.end()) continue;
    const std::size_t start = label->second + static_cast<std::size_t>(reference.second);
    if (start < strings_.size()) module_.inlined_functions[index] = strings_.c_str() + start;
  }
}

}  // namespace lanewise::ptx
