// Prints line information: .file, .loc, and the names of inlined functions that .loc refers to.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "ptx/module.hpp"

namespace lanewise::ptx {

class LinePrinter {
 public:
  LinePrinter(const Module& module, std::string& text);

  void print_files();
  void start_function();
  // The .loc directives, if any, that put an origin in force.
  void move_to(std::uint32_t origin);
  // After the last function.
  void print_names();

 private:
  using Place = std::array<std::uint32_t, 3>;  // file, line and column

  Place place_of(std::uint32_t origin) const;
  std::uint32_t call_site_of(const Origin& origin) const;
  std::string_view function_of(const Origin& origin) const;
  void print_loc(std::uint32_t origin);

  const Module& module_;
  std::string& text_;
  std::vector<std::uint32_t> first_alike_;  // for each origin, the first that prints the same
  std::uint32_t current_ = kNone;
  std::map<Place, std::uint32_t> latest_at_;  // as the parser will see it
  std::vector<std::string_view> names_;
  std::unordered_map<std::string_view, std::size_t> name_numbers_;
};

}  // namespace lanewise::ptx
