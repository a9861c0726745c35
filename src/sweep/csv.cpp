#include "sweep/csv.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "support/error.hpp"
#include "support/text.hpp"

namespace lanewise::sweep {
namespace {

constexpr std::size_t kMaxTitleRows = 100;
constexpr std::size_t kMaxCells = 50'000'000;
constexpr std::size_t kGroupDigits = 3;

// Replaces no-break spaces, and the typographer's minus.
std::string tidied(std::string cell) {
  for (const auto& [from, to] : {std::pair<std::string_view, const char*>("\xC2\xA0", " "),
                                 {"\xE2\x80\xAF", " "},
                                 {"\xE2\x88\x92", "-"}}) {
    for (std::size_t at = 0; (at = cell.find(from, at)) != std::string::npos;) {
      cell.replace(at, from.size(), to);
    }
  }
  return std::string(trim(cell));
}

class RowReader {
 public:
  RowReader(std::string_view text, char separator) : rest_(text), separator_(separator) {}

  bool has_open_quote() const { return open_quote_; }

  std::optional<CsvRow> next() {
    if (rest_.empty()) return std::nullopt;
    CsvRow row{line_};
    for (char end = separator_; end == separator_;) {
      std::string cell = quoted_part();
      const std::size_t length =
          std::min(rest_.size(), rest_.find_first_of(std::string{separator_, '\n'}));
      row.cells.push_back(tidied(cell.append(rest_.substr(0, length))));
      end = length < rest_.size() ? rest_[length] : '\n';
      rest_.remove_prefix(std::min(rest_.size(), length + 1));
    }
    ++line_;
    return row;
  }

 private:
  std::string quoted_part() {
    const std::size_t start = rest_.find_first_not_of(' ');
    if (start == std::string_view::npos || rest_[start] != '"') return "";
    std::string text;
    for (std::size_t at = start + 1; at < rest_.size(); ++at) {
      if (rest_[at] == '"' && rest_.substr(++at, 1) != "\"") {
        rest_.remove_prefix(at);
        return text;
      }
      line_ += rest_[at] == '\n' ? 1 : 0;
      text += rest_[at];
    }
    open_quote_ = true;
    rest_ = {};
    return text;
  }

  std::string_view rest_;
  char separator_;
  std::uint32_t line_ = 1;
  bool open_quote_ = false;
};

std::size_t filled_cells(const CsvRow& row) {
  return row.cells.size() - std::ranges::count(row.cells, "");
}

void read_body(RowReader& reader, CsvTable& table) {
  std::vector<std::string>& headings = table.header.cells;
  const std::size_t width = headings.size();
  while (std::optional<CsvRow> row = reader.next()) {
    const Location where{table.file, row->line};
    if (reader.has_open_quote()) throw InputError(where, "a quote is not closed", "close it");
    if (filled_cells(*row) == 0 || row->cells.front().starts_with('#')) continue;
    while (row->cells.size() > width && row->cells.back().empty()) row->cells.pop_back();
    if (row->cells.size() > width) {
      throw InputError(
          where, fmt::format("this row has {} cells, and the header {}", row->cells.size(), width),
          fmt::format("put quotes round a cell that holds a '{}'", table.separator));
    }
    if (table.rows.size() > kMaxCells / width) throw InputError(where, "the table is too large");
    row->cells.resize(width);
    if (row->cells != headings) table.rows.push_back(*std::move(row));  // files joined end to end
  }
}

// The number that text spells if `mark` is the decimal mark. The other mark, spaces and apostrophes
// may stand between groups of three digits.
std::optional<double> number_with(std::string_view text, char mark) {
  const std::string separators = {mark == '.' ? ',' : '.', ' ', '\'', '\xA0'};
  if (text.starts_with('+')) text.remove_prefix(1);
  std::string plain(text);
  const std::size_t first = text.starts_with('-') ? 1 : 0;
  std::size_t group_end = std::min(text.size(), text.find_first_of(std::string{mark, 'e', 'E'}));
  const bool grouped = text.find_first_of(separators) < group_end;
  for (; grouped && group_end > first + kGroupDigits; group_end -= kGroupDigits + 1) {
    const std::size_t at = group_end - kGroupDigits - 1;
    if (at == first || separators.find(text[at]) == std::string::npos) return std::nullopt;
    plain.erase(at, 1);
  }
  if (grouped && text[first] == '0') return std::nullopt;
  if (plain.find_first_of(separators) != std::string::npos) return std::nullopt;
  std::ranges::replace(plain, mark, '.');
  double value = 0;
  const auto [end, error] = std::from_chars(plain.data(), plain.data() + plain.size(), value);
  const bool read = error == std::errc() && end == plain.data() + plain.size();
  return read && std::isfinite(value) ? std::optional(value) : std::nullopt;
}

}  // namespace

std::optional<CsvTable> parse_csv(std::string_view text, const std::string& file,
                                  const std::function<bool(const std::string&)>& is_heading) {
  // Of the separators that give a header, the one that gives the most known headings is right.
  std::optional<std::pair<CsvTable, RowReader>> best;
  std::ptrdiff_t most_known = 0;
  for (const char separator : {',', ';', '\t', '|'}) {
    RowReader reader(text, separator);
    for (std::size_t i = 0; i < kMaxTitleRows; ++i) {
      const std::optional<CsvRow> row = reader.next();
      if (!row) break;
      const std::ptrdiff_t known = std::ranges::count_if(row->cells, is_heading);
      if (filled_cells(*row) < 2 || known <= most_known) continue;
      most_known = known;
      best = {{file, separator, *row}, reader};
    }
  }
  if (!best) return std::nullopt;
  read_body(best->second, best->first);
  return std::move(best->first);
}

CsvNumbers::CsvNumbers(const CsvTable& table, const std::vector<std::size_t>& columns, char mark)
    : table_(table), mark_(mark) {
  for (const CsvRow& row : table.rows) {
    for (const std::size_t column : columns) {
      if (mark_ != 0) return;
      const bool with_point = number_with(row.cells[column], '.').has_value();
      const bool with_comma = number_with(row.cells[column], ',').has_value();
      if (with_point != with_comma) mark_ = with_point ? '.' : ',';
    }
  }
}

std::optional<double> CsvNumbers::read(const CsvRow& row, std::size_t column) const {
  const std::string& cell = row.cells[column];
  const std::optional<double> with_point = number_with(cell, '.');
  const std::optional<double> with_comma = number_with(cell, ',');
  if (with_point == with_comma) return with_point;
  // A spreadsheet saves semicolons just where the comma is its decimal mark.
  const char usual = table_.separator == ';' ? ',' : '.';
  const char mark = mark_ != 0 ? mark_ : cell.find(usual) != std::string::npos ? usual : '\0';
  if (mark != 0 && (mark == '.' ? with_point : with_comma))
    return mark == '.' ? with_point : with_comma;
  if (mark == 0 && !(with_point && with_comma)) return with_point ? with_point : with_comma;
  const Location where{table_.file, row.line};
  const std::string& heading = table_.header.cells[column];
  if (mark != 0) {
    throw InputError(
        where, fmt::format("{}: '{}' does not have '{}' as its decimal mark", heading, cell, mark),
        "write all the file's numbers in one way");
  }
  throw InputError(
      where, fmt::format("{}: '{}' could be {} or {}", heading, cell, *with_point, *with_comma),
      "say which with --decimal point or --decimal comma");
}

}  // namespace lanewise::sweep
