#include "report/terminal.hpp"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>

#include "support/console.hpp"
#include "support/error.hpp"
#include "support/kernel_filter.hpp"
#include "support/path.hpp"
#include "support/text.hpp"

namespace lanewise::report {
namespace {

constexpr std::size_t kNarrowest = 60;
constexpr std::size_t kWidest = 140;

std::string_view variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

bool continues_character(char byte) { return (static_cast<unsigned char>(byte) & 0xC0) == 0x80; }

// Where the template arguments that `name` ends with begin.
std::size_t start_of_arguments(std::string_view name) {
  int depth = 0;
  for (std::size_t at = name.size(); at-- > 0;) {
    if (name[at] == '>') ++depth;
    if (name[at] == '<' && --depth == 0) return at;
  }
  return name.size();
}

}  // namespace

Terminal Terminal::of(std::FILE* stream) {
  Terminal terminal;
  const bool interactive = isatty(fileno(stream)) != 0;
  const bool forced = !variable("CLICOLOR_FORCE").empty() && variable("CLICOLOR_FORCE") != "0";
  terminal.colour =
      variable("NO_COLOR").empty() && (forced || (interactive && variable("TERM") != "dumb"));
  winsize size{};
  if (interactive && ioctl(fileno(stream), TIOCGWINSZ, &size) == 0 && size.ws_col != 0) {
    terminal.width = std::clamp<std::size_t>(size.ws_col, kNarrowest, kWidest);
  }
  return terminal;
}

std::string Terminal::paint(Style style, std::string_view text) const {
  if (!colour || text.empty()) return std::string(text);
  static constexpr std::array kCodes{1, 2, 31, 33, 32, 36};
  return graphic_mark(kCodes.at(static_cast<std::size_t>(style))).append(text) + graphic_mark(0);
}

std::string Terminal::wrap(std::string_view prefix, std::string_view text) const {
  const std::size_t margin = display_width(prefix);
  std::string result(prefix);
  std::size_t column = margin;
  for (const std::string_view word : split(text, ' ')) {
    const std::size_t length = display_width(word);
    if (column > margin) {
      const bool fits = column + 1 + length <= width;
      result += fits ? " " : "\n" + std::string(margin, ' ');
      column = fits ? column + 1 : margin;
    }
    result += word;
    column += length;
  }
  return result + "\n";
}

std::string Terminal::source_line(std::uint32_t number, std::string_view text,
                                  std::size_t indent) const {
  const std::string gutter = fmt::format("{:{}}{:>4} | ", "", indent, number);
  const std::size_t room = width - std::min(width, gutter.size());
  return paint(Style::dim, gutter) + shorten(printable(trim(text)), room) + "\n";
}

std::size_t display_width(std::string_view text) {
  std::size_t width = 0;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (!continues_character(text[at]) && !text.substr(at).starts_with(kGraphicMarkPrefix)) ++width;
  }
  return width;
}

std::string printable(std::string_view text) {
  std::string result = without_controls(text);
  std::ranges::replace(result, '\t', ' ');
  std::ranges::replace(result, '\n', '?');
  return result;
}

std::string shorten(std::string_view text, std::size_t width) {
  if (display_width(text) <= width) return std::string(text);
  std::size_t end = 0;
  for (std::size_t kept = 0; kept + 3 < width; ++kept) {
    ++end;
    while (end < text.size() && continues_character(text[end])) ++end;
  }
  return std::string(text.substr(0, end)) + "...";
}

std::string short_path(const std::string& path) {
  std::error_code ignored;
  const std::string here = std::filesystem::current_path(ignored).string() + "/";
  const std::string normal = normal_path(path).string();
  return printable(here.size() > 2 && normal.starts_with(here) ? normal.substr(here.size())
                                                               : normal);
}

std::string file_name(const std::string& path) {
  return printable(std::filesystem::path(path).filename().string());
}

std::string short_place(const Location& where) {
  return to_string({short_path(where.file), where.line});
}

std::string short_kernel_name(const std::string& symbol, std::size_t width) {
  std::string name = printable(plain_name(symbol));
  constexpr std::string_view kAnonymous = "(anonymous namespace)::";
  for (std::size_t at = 0; (at = name.find(kAnonymous)) != std::string::npos;) {
    name.erase(at, kAnonymous.size());
  }
  if (name.size() > width && name.ends_with('>')) {
    name = name.substr(0, start_of_arguments(name)) + "<...>";
  }
  // The last part of a qualified name says the most.
  const std::size_t last = name.rfind("::", name.find('<'));
  if (name.size() > width && last != std::string::npos) name.erase(0, last + 2);
  return shorten(name, width);
}

Table::Table(std::vector<Column> columns) : columns_(std::move(columns)) {}

void Table::add_row(std::vector<std::string> cells) {
  if (cells.size() != columns_.size()) throw InternalError("a row does not fit its table");
  rows_.push_back(std::move(cells));
}

std::string Table::render(const Terminal& terminal, std::size_t indent) const {
  std::vector<std::string> titles;
  std::vector<std::size_t> widths;
  for (const Column& column : columns_) {
    titles.push_back(terminal.paint(Style::dim, column.title));
    widths.push_back(display_width(column.title));
  }
  for (const auto& row : rows_) {
    for (std::size_t i = 0; i < row.size(); ++i) {
      widths[i] = std::max(widths[i], display_width(row[i]));
    }
  }
  const auto render_row = [&](const std::vector<std::string>& cells) {
    std::string line(indent, ' ');
    for (std::size_t i = 0; i < cells.size(); ++i) {
      const std::string padding(widths[i] - display_width(cells[i]), ' ');
      line += columns_[i].align == Align::right ? padding + cells[i] : cells[i] + padding;
      line += "  ";
    }
    line.erase(line.find_last_not_of(' ') + 1);
    return line + "\n";
  };
  std::string text = render_row(titles);
  for (const auto& row : rows_) text += render_row(row);
  return text;
}

}  // namespace lanewise::report
