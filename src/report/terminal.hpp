// The parts that every terminal report is made of: colour, numbers, wrapped text, tables and lines
// of source. All of them return text, and print nothing.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "support/error.hpp"

namespace lanewise::report {

enum class Style : std::uint8_t { bold, dim, red, yellow, green, cyan };

// Where a report goes. The default is a pipe or a file.
struct Terminal {
  bool colour = false;
  std::size_t width = 100;

  // Colour only on a terminal, and not under NO_COLOR or TERM=dumb; CLICOLOR_FORCE turns it on.
  static Terminal of(std::FILE* stream);

  std::string paint(Style style, std::string_view text) const;
  std::string bold(std::string_view text) const { return paint(Style::bold, text); }
  std::string dim(std::string_view text) const { return paint(Style::dim, text); }

  // A bold line, after an empty one.
  std::string heading(std::string_view text) const { return "\n" + bold(text) + "\n"; }

  // Breaks `text` at spaces. The first line starts with `prefix`, and the others line up under it.
  std::string wrap(std::string_view prefix, std::string_view text) const;

  // "  42 | text", cut to the width, with a newline.
  std::string source_line(std::uint32_t number, std::string_view text,
                          std::size_t indent = 4) const;
};

// The columns that text takes up: colour codes take none, and a UTF-8 sequence one.
std::size_t display_width(std::string_view text);

// Text from a file, made safe to print: control characters become spaces or '?'.
std::string printable(std::string_view text);

// `text` in at most `width` columns, ending in "..." if it was cut. It must hold no colour codes.
std::string shorten(std::string_view text, std::size_t width);

// A path relative to the working directory if it lies below it.
std::string short_path(const std::string& path);

// The last part of a path.
std::string file_name(const std::string& path);

// "file:line", with the short path.
std::string short_place(const Location& where);

// A kernel's demangled name without its return type and parameters, and with its template
// arguments cut if it is wider than `width`.
std::string short_kernel_name(const std::string& symbol, std::size_t width = 60);

// The first `most` items of a list, or all of a shorter one.
auto at_most(std::size_t most, const auto& list) {
  return std::span(list).first(std::min(most, list.size()));
}

class Table {
 public:
  enum class Align : std::uint8_t { left, right };
  struct Column {
    std::string title;
    Align align = Align::left;
  };

  explicit Table(std::vector<Column> columns);

  // One cell for each column; cells may be painted.
  void add_row(std::vector<std::string> cells);

  std::string render(const Terminal& terminal, std::size_t indent = 0) const;

 private:
  std::vector<Column> columns_;
  std::vector<std::vector<std::string>> rows_;
};

inline constexpr Table::Align kRight = Table::Align::right;

// Of a table of kernels.
inline constexpr std::size_t kListedKernels = 15;
inline constexpr std::size_t kLeastNameColumn = 20;

}  // namespace lanewise::report
