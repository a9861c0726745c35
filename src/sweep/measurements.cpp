#include "sweep/measurements.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <set>
#include <span>

#include "support/text.hpp"
#include "sweep/csv.hpp"
#include "sweep/statistics.hpp"

namespace lanewise::sweep {
namespace {

constexpr std::size_t kListedValues = 8;

// "Time (µs)" is "timeus", and "RTX 2080 Ti" is "rtx2080ti".
std::string squeezed(std::string_view text) {
  std::string result;
  for (const unsigned char letter : text) {
    if (letter == 0xB5 || letter == 0xBC) result += 'u';  // the last byte of a micro sign or a mu
    if (std::isalnum(letter) != 0) result += static_cast<char>(std::tolower(letter));
  }
  return result;
}

struct Unit {
  std::string_view name;
  double factor;  // to microseconds or microjoules
};
constexpr auto kTimeUnits = std::to_array<Unit>({{"ns", 1e-3}, {"us", 1}, {"ms", 1e3}, {"s", 1e6}});
constexpr auto kEnergyUnits = std::to_array<Unit>({{"uj", 1}, {"mj", 1e3}, {"j", 1e6}});
constexpr auto kNoUnit = std::to_array<Unit>({{"", 1}});
constexpr std::string_view kTimeNames = "time duration runtime kerneltime measuredtime";

// If a heading is one of `names`, followed by a unit.
std::optional<double> factor_of(const std::string& heading, std::string_view names,
                                std::span<const Unit> units) {
  for (const std::string_view name : split(names, ' ')) {
    for (const Unit& unit : units) {
      const std::string plain = squeezed(heading);
      const bool is_plural = unit.name == "s" && heading.size() == plain.size();  // "times"
      if (plain == fmt::format("{}{}", name, unit.name) && !is_plural) return unit.factor;
    }
  }
  return std::nullopt;
}

std::string gpu_name(std::string_view text) {
  std::string name = squeezed(text);
  for (const std::string_view brand : {"nvidia", "geforce", "tesla"}) {
    if (name.starts_with(brand)) name.erase(0, brand.size());
  }
  return name;
}

std::optional<double> plain_number(const std::string& text) {
  const std::string word = squeezed(text);
  if (word == "true" || word == "false") return word == "true" ? 1 : 0;
  double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  const bool read = error == std::errc() && end == text.data() + text.size();
  return read ? std::optional(value) : std::nullopt;
}

class Reader {
 public:
  Reader(CsvTable table, const MeasuredFile& file, const Spec& spec)
      : table_(std::move(table)), spec_(spec), time_(find_time(file.time_column)) {
    find_parameters();
    for (const auto& [name, value] : spec.constants) {
      if (const auto column = find(name)) conditions_.push_back({*column, value, true});
    }
    for (const std::string& condition : file.conditions) add_condition(condition);
    std::vector<std::size_t> numeric{time_.column};
    for (const auto& column : parameters_) numeric.push_back(column.value_or(time_.column));
    for (const auto& other : {energy_, instructions_, registers_}) {
      numeric.push_back(other.value_or(time_).column);
    }
    numbers_.emplace(table_, numeric, file.decimal_mark);
  }

  bool tells_gpus_apart() const { return gpu_.has_value(); }

  std::map<Point, Measured> read(const model::Device& gpu, std::vector<std::string>& notes) const {
    std::map<Point, std::vector<const CsvRow*>> rows;
    std::vector<const CsvRow*> outside;
    std::vector<const CsvRow*> timeless;
    for (const CsvRow* row : rows_of(gpu)) {
      const std::optional<Point> point = point_of(*row);
      (!point ? outside : !value_of(*row, time_) ? timeless : rows[*point]).push_back(row);
    }
    const auto note = [&](const std::vector<const CsvRow*>& passed, std::string_view why) {
      if (passed.empty()) return;
      notes.push_back(fmt::format("{}: passed over {} {}, the first on line {}", gpu.name,
                                  counted(passed.size(), "measured row"), why, passed[0]->line));
    };
    note(outside, "with values that the spec does not list");
    note(timeless, "without a time");
    if (rows.empty()) {
      const CsvRow* first = (timeless.empty() ? outside : timeless).front();
      throw error(*first, fmt::format("no row for {} has {}", gpu.name,
                                      timeless.empty() ? "values that the spec lists" : "a time"));
    }
    std::map<Point, Measured> measured;
    std::size_t repeated = 0;
    for (const auto& [point, same] : rows) {
      check_repeats(same);
      repeated += same.size() > 1 ? 1 : 0;
      measured[point] = {*median_of(same, time_), median_of(same, energy_),
                         median_of(same, instructions_), median_of(same, registers_)};
    }
    if (repeated != 0) {
      notes.push_back(fmt::format("{}: took the median for {} with several rows", gpu.name,
                                  counted(repeated, "configuration")));
    }
    return measured;
  }

 private:
  struct Quantity {
    std::size_t column = 0;
    double factor = 1;
  };
  struct Condition {
    std::size_t column = 0;
    std::string value;
    bool is_the_specs = false;
  };

  const std::vector<std::string>& headings() const { return table_.header.cells; }

  InputError error(const CsvRow& row, const std::string& cause, const std::string& fix = {}) const {
    return {{table_.file, row.line}, cause, fix};
  }

  std::vector<std::size_t> columns_where(const auto& test) const {
    std::vector<std::size_t> found;
    for (std::size_t i = 0; i < headings().size(); ++i) {
      if (test(headings()[i])) found.push_back(i);
    }
    return found;
  }

  std::optional<std::size_t> only(const std::vector<std::size_t>& found,
                                  const std::string& fix) const {
    if (found.size() < 2) return found.empty() ? std::nullopt : std::optional(found[0]);
    throw error(table_.header,
                fmt::format("the columns '{}' and '{}' mean the same", headings()[found[0]],
                            headings()[found[1]]),
                fix);
  }

  bool is_the_specs(const std::string& name) const {
    return spec_.constants.contains(name) ||
           std::ranges::count(spec_.parameters, name, &Parameter::name) != 0;
  }

  // By its exact heading, or else without regard to case and punctuation.
  std::optional<std::size_t> find(const std::string& name) const {
    auto found = columns_where([&](const std::string& heading) { return heading == name; });
    if (found.empty()) {
      found = columns_where([&](const std::string& heading) {
        return squeezed(heading) == squeezed(name) && !is_the_specs(heading);
      });
    }
    return only(found, "rename one");
  }

  std::size_t require(const std::string& name, const std::string& fix = {}) const {
    if (const auto column = find(name)) return *column;
    throw error(table_.header, fmt::format("there is no column '{}'", name),
                fix.empty() ? "there are " + join(headings(), ", ") : fix);
  }

  std::optional<Quantity> find_quantity(std::string_view names, std::span<const Unit> units,
                                        const std::string& fix = "rename one") const {
    const auto factor = [&](const std::string& heading) {
      return factor_of(heading, names, units);
    };
    const auto column = only(columns_where([&](const std::string& heading) {
                               return factor(heading) && !is_the_specs(heading);
                             }),
                             fix);
    return column ? std::optional(Quantity{*column, *factor(headings()[*column])}) : std::nullopt;
  }

  Quantity find_time(const std::string& chosen) const {
    const std::string fix = "name it and its unit (ns, us, ms or s), as in --time-column time:ms";
    if (chosen.empty()) {
      if (const auto found = find_quantity(kTimeNames, kTimeUnits, "choose with --time-column")) {
        return *found;
      }
      throw error(table_.header, "no column is a time with a unit, such as time_ms", fix);
    }
    for (const Unit& unit : kTimeUnits) {
      if (!chosen.ends_with(fmt::format(":{}", unit.name))) continue;
      return {require(chosen.substr(0, chosen.rfind(':'))), unit.factor};
    }
    const std::size_t column = require(chosen);
    const std::size_t last_word = chosen.find_last_of("_ ([", chosen.size() - 2);
    for (const Unit& unit : kTimeUnits) {
      if (squeezed(chosen.substr(last_word + 1)) == unit.name) return {column, unit.factor};
    }
    throw error(table_.header, fmt::format("the unit of '{}' is not known", chosen), fix);
  }

  void find_parameters() {
    for (const Parameter& parameter : spec_.parameters) {
      parameters_.push_back(
          parameter.values.size() == 1
              ? find(parameter.name)
              : require(parameter.name, fmt::format("add it, or say what it was with -D {}=VALUE",
                                                    parameter.name)));
    }
  }

  void add_condition(const std::string& condition) {
    const std::size_t equals = condition.find('=');
    if (equals == std::string::npos) {
      throw InputError({}, fmt::format("--where {} is not COLUMN=VALUE", condition));
    }
    const std::size_t column = require(std::string(trim(condition.substr(0, equals))));
    conditions_.push_back({column, std::string(trim(condition.substr(equals + 1)))});
    if (column == gpu_) gpu_.reset();  // the user has said which rows are this GPU's
  }

  bool holds(const CsvRow& row, std::size_t column, const std::string& value) const {
    const std::string& cell = row.cells[column];
    if (cell == value) return true;
    const std::optional<double> number = plain_number(value);
    if (!number) return false;
    const std::optional<double> read = numbers_->read(row, column);
    return (read ? read : plain_number(cell)) == number;
  }

  std::vector<std::string> values_in(std::size_t column, std::size_t most) const {
    std::set<std::string> values;
    for (const CsvRow& row : table_.rows) {
      if (values.size() < most) values.insert(row.cells[column]);
    }
    return {values.begin(), values.end()};
  }

  // Never empty.
  std::vector<const CsvRow*> rows_of(const model::Device& gpu) const {
    if (table_.rows.empty()) throw error(table_.header, "there are no rows below the header");
    std::vector<const CsvRow*> rows;
    rows.reserve(table_.rows.size());
    for (const CsvRow& row : table_.rows) rows.push_back(&row);
    const auto keep = [&](std::size_t column, const std::string& wanted, std::string_view fix,
                          auto test) {
      std::erase_if(rows, [&](const CsvRow* row) { return !test(*row); });
      if (!rows.empty()) return;
      throw error(
          table_.header,
          fmt::format("no row is left with {} = {}; the column holds {}", headings()[column],
                      wanted, join(values_in(column, kListedValues), ", ")),
          std::string(fix));
    };
    if (gpu_) {
      keep(*gpu_, gpu.name,
           fmt::format("choose another --gpu, or pick the rows with --where '{}=NAME'",
                       headings()[*gpu_]),
           [&](const CsvRow& row) {
             const std::string name = gpu_name(row.cells[*gpu_]);
             return name == gpu_name(gpu.name) || name == gpu_name(gpu.product);
           });
    }
    for (const Condition& condition : conditions_) {
      keep(condition.column, condition.value,
           condition.is_the_specs ? "give the spec the measured value with -D NAME=VALUE" : "",
           [&](const CsvRow& row) { return holds(row, condition.column, condition.value); });
    }
    return rows;
  }

  std::optional<Point> point_of(const CsvRow& row) const {
    Point point(parameters_.size());
    for (std::size_t i = 0; i < point.size(); ++i) {
      if (!parameters_[i]) continue;
      const std::vector<std::string>& values = spec_.parameters[i].values;
      auto found = std::ranges::find(values, row.cells[*parameters_[i]]);
      if (found == values.end()) {
        found = std::ranges::find_if(
            values, [&](auto& value) { return holds(row, *parameters_[i], value); });
      }
      if (found == values.end()) return std::nullopt;
      point[i] = found - values.begin();
    }
    return point;
  }

  // Tuners write a word, or a time of zero or less, for a configuration that failed.
  std::optional<double> value_of(const CsvRow& row, const Quantity& quantity) const {
    const std::string& cell = row.cells[quantity.column];
    if (const std::optional<double> number = numbers_->read(row, quantity.column)) {
      return *number > 0 ? std::optional(*number * quantity.factor) : std::nullopt;
    }
    if (cell.find_first_of("0123456789") == std::string::npos || cell.starts_with('#')) {
      return std::nullopt;
    }
    throw error(row, fmt::format("{}: '{}' is not a number", headings()[quantity.column], cell),
                "write just the number, or leave the cell empty");
  }

  std::optional<double> median_of(const std::vector<const CsvRow*>& rows,
                                  const std::optional<Quantity>& quantity) const {
    std::vector<double> values;
    for (const CsvRow* row : rows) {
      if (const auto value = quantity ? value_of(*row, *quantity) : std::nullopt)
        values.push_back(*value);
    }
    return values.empty() ? std::nullopt : std::optional(median(values));
  }

  // Rows that differ in a label are of different kernels or machines, and not repeats. A column of
  // labels has few values; dates, which start with digits, are none.
  void check_repeats(const std::vector<const CsvRow*>& rows) const {
    const auto is_label = [](const std::string& cell) {
      return !cell.empty() && std::isalpha(static_cast<unsigned char>(cell[0])) != 0;
    };
    for (const CsvRow* row : rows) {
      for (std::size_t column = 0; column < headings().size(); ++column) {
        const std::string& first = rows.front()->cells[column];
        const std::string& cell = row->cells[column];
        if (!is_label(first) || !is_label(cell) || squeezed(first) == squeezed(cell) ||
            column == gpu_ || values_in(column, kListedValues + 1).size() > kListedValues) {
          continue;
        }
        throw error(
            *row,
            fmt::format("line {} has the same parameters, but its {} is '{}' and this one's '{}'",
                        rows.front()->line, headings()[column], first, cell),
            fmt::format("choose with --where '{}={}'", headings()[column], first));
      }
    }
  }

  CsvTable table_;
  const Spec& spec_;
  Quantity time_;
  std::optional<Quantity> energy_ = find_quantity("energy", kEnergyUnits);
  std::optional<Quantity> instructions_ =
      find_quantity("machineinstructions smspinstexecutedsum", kNoUnit);
  std::optional<Quantity> registers_ = find_quantity("registers", kNoUnit);
  std::optional<std::size_t> gpu_ = find("gpu") ? find("gpu") : find("device");
  std::vector<std::optional<std::size_t>> parameters_;
  std::vector<Condition> conditions_;
  std::optional<CsvNumbers> numbers_;
};

}  // namespace

Measurements parse_measurements(std::string_view text, const MeasuredFile& file, const Spec& spec,
                                const std::vector<model::Device>& gpus) {
  std::set<std::string> names;
  for (const Parameter& parameter : spec.parameters) names.insert(squeezed(parameter.name));
  std::optional<CsvTable> table = parse_csv(text, file.path.string(), [&](const std::string& cell) {
    return names.contains(squeezed(cell)) || factor_of(cell, kTimeNames, kTimeUnits);
  });
  if (!table) {
    throw InputError({file.path.string(), 1}, "no row names a parameter of the spec",
                     fmt::format("save it as CSV, with a header such as {},time_ms",
                                 spec.parameters.front().name));
  }
  const Reader reader(*std::move(table), file, spec);
  Measurements measurements;
  for (const model::Device& gpu : gpus) {
    measurements.by_gpu.push_back(reader.read(gpu, measurements.notes));
  }
  if (gpus.size() > 1 && !reader.tells_gpus_apart()) {
    throw InputError({file.path.string(), 1}, "the rows do not say which of the GPUs they are of",
                     "add a column 'gpu', or give one --gpu");
  }
  return measurements;
}

}  // namespace lanewise::sweep
