// Reads line information (.file, .loc, and the names in .debug_str) into a module's origins.
#pragma once

#include <cstdint>
#include <map>
#include <memory_resource>
#include <optional>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "ptx/module.hpp"
#include "ptx/syntax/lexer.hpp"

namespace lanewise::ptx {

// Each parse function starts after its directive.
class LineTable {
 public:
  LineTable(Lexer& lexer, Module& module) : lexer_(lexer), module_(module) { start_function(); }

  void parse_file();
  void parse_section();
  // Returns an index into Module::origins.
  std::uint32_t parse_loc();

  void start_function() { function_.emplace(); }
  // Settles what may be named before it is given: files, and the names of inlined functions.
  void finish();

 private:
  struct OriginHash {
    std::size_t operator()(const Origin& origin) const;
  };
  using OriginTable = std::pmr::unordered_map<Origin, std::uint32_t, OriginHash>;
  struct FunctionTables {
    FunctionTables() : origins(&arena), latest_at(&arena) {}
    std::pmr::monotonic_buffer_resource arena;
    OriginTable origins;
    OriginTable latest_at;  // the last .loc at each place
  };
  using StringReference = std::pair<std::string_view, std::int64_t>;  // a label and an offset

  std::uint32_t parse_file_number();
  Origin parse_place();
  std::uint32_t call_site(const Origin& place);
  std::uint32_t intern(const Origin& origin);
  void parse_strings();

  Lexer& lexer_;
  Module& module_;
  std::unordered_map<std::uint64_t, std::uint32_t> files_;  // by their numbers in the text
  std::optional<FunctionTables> function_;
  std::vector<std::uint16_t> depths_;  // of each origin's inlining
  std::map<StringReference, std::uint32_t> functions_;
  std::string strings_;  // the bytes of .debug_str
  std::unordered_map<std::string_view, std::size_t> string_labels_;
};

}  // namespace lanewise::ptx
