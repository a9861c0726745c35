#include "target/launch_file.hpp"

#include <fmt/core.h>
#include <toml++/toml.h>

#include <algorithm>
#include <cctype>

#include "support/file.hpp"
#include "support/text.hpp"
#include "support/toml_text.hpp"
#include "support/typos.hpp"
#include "support/warning.hpp"

namespace lanewise::target {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kMaxLaunchFileBytes = std::size_t{16} << 20;
constexpr std::string_view kTopKeys =
    "schema, source, kernel, grid, block, shared_bytes, cooperative, seed, nvcc_flags, "
    "restrictions, macros, values, parameters, arguments, symbols";
constexpr std::string_view kBufferKeys =
    "name, type, count, fill, min, max, seed, data, file, save, expect, rtol, atol";

// A value in the file, with the key that leads to it.
class Entry {
 public:
  Entry(const fs::path& file, const toml::node& node, std::string key)
      : file_(file), node_(node), key_(std::move(key)) {}

  const toml::node& node() const { return node_; }
  const std::string& key() const { return key_; }
  Location where() const { return {file_.string(), node_.source().begin.line}; }
  Entry renamed(std::string key) const { return {file_, node_, std::move(key)}; }

  InputError error(const std::string& cause, const std::string& fix = {}) const {
    return Formula{where(), key_}.error(cause, fix);
  }

  const toml::table& table() const {
    if (!node_.is_table()) throw error("expected a table");
    return *node_.as_table();
  }

  std::optional<Entry> find(std::string_view name) const {
    const toml::node* found = table().get(name);
    if (found == nullptr) return std::nullopt;
    return Entry(file_, *found,
                 key_.empty() ? std::string(name) : fmt::format("{}.{}", key_, name));
  }

  Entry require(std::string_view name, std::string_view example) const {
    if (auto found = find(name)) return *found;
    throw InputError({file_.string(), 1}, fmt::format("the key '{}' is missing", name),
                     fmt::format("write {} = {} before the first table", name, example));
  }

  void allow_only(std::string_view keys) const {
    const std::vector<std::string_view> known = split(keys, ',');
    for (const auto& [name, value] : table()) {
      if (std::ranges::count(known, name.str(), trim) != 0) continue;
      throw find(name.str())->error("this key is not known here", fmt::format("use {}", keys));
    }
  }

  std::string text() const {
    if (!node_.is_string()) throw error("expected text in quotes");
    return **node_.as_string();
  }

  bool boolean() const {
    if (!node_.is_boolean()) throw error("expected true or false");
    return **node_.as_boolean();
  }

  // Windows' separators are taken too.
  fs::path path() const {
    std::string name = text();
    if (name.empty()) throw error("the path is empty");
    std::ranges::replace(name, '\\', '/');
    return file_.parent_path() / name;
  }

  Formula formula() const {
    if (node_.is_string()) return {where(), key_, text()};
    Number number;
    if (node_.is_integer()) {
      number = Whole{**node_.as_integer()};
    } else if (node_.is_floating_point()) {
      number = **node_.as_floating_point();
    } else if (node_.is_boolean()) {
      number = Whole{boolean()};
    } else {
      throw error("expected a number, or an expression in quotes");
    }
    return {where(), key_, to_string(number), number};
  }

  // A list's items; anything else is a list of one.
  std::vector<Entry> items() const {
    if (!node_.is_array()) return {*this};
    std::vector<Entry> result;
    for (const toml::node& item : *node_.as_array()) result.emplace_back(file_, item, key_);
    return result;
  }

  std::vector<Formula> formulas() const {
    std::vector<Formula> result;
    for (const Entry& item : items()) result.push_back(item.formula());
    if (result.empty()) throw error("the list is empty");
    return result;
  }

  std::optional<Formula> optional_formula(std::string_view name) const {
    const std::optional<Entry> found = find(name);
    return found ? std::optional(found->formula()) : std::nullopt;
  }

 private:
  const fs::path& file_;
  const toml::node& node_;
  std::string key_;
};

void read_contents(const Entry& entry, ValueSpec& spec) {
  using enum ValueSpec::Fill;
  const auto fill = entry.find("fill");
  const auto listed = entry.find("data");
  const auto stored = entry.find("file");
  if (fill.has_value() + listed.has_value() + stored.has_value() > 1) {
    throw entry.error("only one of fill, data and file can give the contents");
  }
  if (listed) {
    spec.fill = data;
    spec.data = listed->formulas();
  } else if (stored) {
    spec.fill = file;
    spec.file = stored->path();
  } else if (fill) {
    Formula how = fill->formula();
    spec.fill = how.text == "random" ? random : how.text == "index" ? index : constant;
    if (how.text == "zero") how.literal = Whole{0};
    if (spec.fill == constant) spec.data = {how};
  }
  spec.min = entry.optional_formula("min");
  spec.max = entry.optional_formula("max");
  spec.seed = entry.optional_formula("seed");
  if (spec.fill != random && (spec.min || spec.max || spec.seed)) {
    throw entry.error("min, max and seed are for random contents", "add fill = \"random\"");
  }
}

void read_checks(const Entry& entry, ValueSpec& spec) {
  if (const auto save = entry.find("save")) spec.save = save->path();
  const auto expect = entry.find("expect");
  if (expect && expect->node().is_string()) {
    spec.expected_file = expect->path();
  } else if (expect) {
    spec.expected_data = expect->formulas();
  }
  spec.relative_tolerance = entry.optional_formula("rtol");
  spec.absolute_tolerance = entry.optional_formula("atol");
  if (!expect && (spec.relative_tolerance || spec.absolute_tolerance)) {
    throw entry.error("rtol and atol are for expected contents", "add expect = \"FILE.npy\"");
  }
}

std::vector<ValueSpec> read_values(const Entry& list, bool are_symbols);

ValueSpec read_value(const Entry& entry, std::string name, bool is_symbol) {
  ValueSpec spec{entry.where(), std::move(name), entry.key(), entry.optional_formula("type")};
  if (const auto fields = entry.find("fields")) {
    entry.allow_only("name, fields");
    spec.fields = read_values(*fields, false);
    if (spec.fields.empty()) throw fields->error("the list is empty");
  } else if (const auto value = entry.find("value")) {
    entry.allow_only("name, type, value");
    spec.value = value->formulas();
  } else {
    entry.allow_only(fmt::format("{}, value, fields", kBufferKeys));
    spec.is_buffer = true;
    spec.count = entry.optional_formula("count");
    read_contents(entry, spec);
    read_checks(entry, spec);
    if (!spec.count && !is_symbol && spec.fill != ValueSpec::Fill::data && spec.file.empty()) {
      throw entry.error("it has no value and no size",
                        "give a scalar a value, and a buffer a count, data or a file");
    }
  }
  if (!spec.type && spec.fields.empty() && spec.file.empty()) {
    throw entry.error("the key 'type' is missing", "write type = \"f32\", for instance");
  }
  return spec;
}

std::vector<ValueSpec> read_values(const Entry& list, bool are_symbols) {
  if (!list.node().is_array()) {
    throw list.error("expected a list of tables",
                     fmt::format("write [[{}]], in double brackets, above each", list.key()));
  }
  std::vector<ValueSpec> specs;
  for (const Entry& item : list.items()) {
    const auto named = item.find("name");
    if (!named && are_symbols) throw item.error("the key 'name' is missing");
    std::string name = named ? named->text() : "";
    const std::string key = named ? fmt::format("{}.{}", list.key(), name)
                                  : fmt::format("{}[{}]", list.key(), specs.size());
    specs.push_back(read_value(item.renamed(key), std::move(name), are_symbols));
  }
  return specs;
}

std::vector<Formula> read_extent(const Entry& entry) {
  std::vector<Formula> extent = entry.formulas();
  if (extent.size() > 3) throw entry.error("there are at most three dimensions");
  return extent;
}

// Calls take(name, entry) for each member of a table of names.
void read_names(const Entry& root, std::string_view table, const LaunchFile& file, auto take) {
  const auto names = root.find(table);
  if (!names) return;
  for (const auto& [key, value] : names->table()) {
    const std::string name(key.str());
    const Entry entry = *names->find(name);
    if (name.empty() || std::isdigit(static_cast<unsigned char>(name[0])) != 0 ||
        !std::ranges::all_of(name, is_word_character)) {
      throw entry.error("this is not a name as C has them");
    }
    if (file.macros.contains(name) || file.values.contains(name)) {
      throw entry.error("this name is defined twice", "keep it in one table");
    }
    take(name, entry);
  }
}

// Adds the words of every string in a value.
void add_words(const toml::node& node, std::set<std::string>& words) {
  if (const auto* text = node.as_string()) {
    words.merge(words_in(**text));
  } else if (const toml::array* items = node.as_array()) {
    for (const toml::node& item : *items) add_words(item, words);
  } else if (const toml::table* table = node.as_table()) {
    for (const auto& member : *table) add_words(member.second, words);
  }
}

// In TOML a key belongs to the table above it, so a setting that is added at the end of the file
// becomes a name. It is told from a real name by nothing using it.
void refuse_settings_as_names(const Entry& root, const fs::path& source) {
  const auto is_used = [&](const std::string& name, bool reaches_compiler) {
    std::set<std::string> words;
    add_words(root.node(), words);
    return words.contains(name) ||
           (reaches_compiler && words_in(read_text_file(source)).contains(name));
  };
  for (const std::string_view table : {"macros", "values", "parameters"}) {
    const auto names = root.find(table);
    if (!names) continue;
    for (const auto& member : names->table()) {
      const std::string name(member.first.str());
      const bool is_list = resembles(name, "restrictions") || name == "nvcc_flags";
      const bool is_number = name == "shared_bytes" || name == "cooperative" || name == "seed";
      if (!is_list && (!is_number || root.find(name))) continue;
      if (is_used(name, table != "values" && name != "restrictions")) continue;
      throw names->find(name)->error(
          fmt::format("under [{}] this is a name that nothing uses, and not the setting", table),
          "move it above the first table");
    }
  }
}

void for_each_value(const std::vector<ValueSpec>& specs, auto& visit) {
  for (const ValueSpec& spec : specs) {
    visit(spec);
    for_each_value(spec.fields, visit);
  }
}

void add_paths(const LaunchFile& file, fs::path ValueSpec::* member, std::vector<fs::path>& paths) {
  const auto add = [&](const ValueSpec& spec) {
    if (!(spec.*member).empty()) paths.push_back(spec.*member);
  };
  for_each_value(file.arguments, add);
  for_each_value(file.symbols, add);
}

bool is_read(const ValueSpec& spec) {
  return !spec.save.empty() || !spec.expected_file.empty() || !spec.expected_data.empty() ||
         std::ranges::any_of(spec.fields, is_read);
}

}  // namespace

LaunchFile read_launch_file(const fs::path& path) {
  const toml::table table =
      parse_toml(read_text_file(path, kMaxLaunchFileBytes), path.string(), "a launch file");
  const Entry root(path, table, "");
  if (const auto schema = root.find("schema"); schema && schema->formula().text != "1") {
    throw schema->error("this Lanewise reads schema 1", "use a newer release");
  }
  root.allow_only(kTopKeys);

  const Entry source = root.require("source", "\"kernel.cu\"");
  LaunchFile file{path, source.path(), {{path.string(), 1}, "kernel"}};
  std::error_code ignored;
  const fs::path real = fs::is_symlink(path) ? fs::canonical(path, ignored) : fs::path();
  const fs::path other = real.empty() ? real : Entry(real, source.node(), source.key()).path();
  if (!fs::is_regular_file(file.source)) {
    if (fs::is_regular_file(other)) return read_launch_file(real);
    throw source.error("there is no file " + file.source.string(),
                       "paths start from the launch file's folder");
  }
  if (fs::is_regular_file(other) && !fs::equivalent(file.source, other)) {
    warn(source.where(),
         fmt::format("this file is a link; its source is taken to be {}, and not {}",
                     file.source.string(), other.string()),
         "for the other, name " + real.string());
  }
  refuse_settings_as_names(root, file.source);
  if (const auto kernel = root.find("kernel"))
    file.kernel = {kernel->where(), "kernel", kernel->text()};
  file.grid = read_extent(root.require("grid", "[64, 1, 1]"));
  file.block = read_extent(root.require("block", "[256, 1, 1]"));
  file.shared_bytes = root.optional_formula("shared_bytes");
  file.seed = root.optional_formula("seed");
  if (const auto cooperative = root.find("cooperative")) file.cooperative = cooperative->boolean();
  if (const auto flags = root.find("nvcc_flags")) {
    for (const Entry& flag : flags->items()) file.nvcc_flags.push_back(flag.text());
  }
  if (const auto restrictions = root.find("restrictions")) {
    for (const Entry& rule : restrictions->items()) file.restrictions.push_back(rule.formula());
  }
  read_names(root, "macros", file,
             [&](auto& name, auto& entry) { file.macros[name] = entry.formula(); });
  read_names(root, "values", file,
             [&](auto& name, auto& entry) { file.values[name] = entry.formula(); });
  // A parameter may repeat a macro, which then says what a single launch uses.
  read_names(root, "parameters", {.values = file.values},
             [&](auto& name, auto& entry) { file.parameters[name] = entry.formulas(); });
  if (const auto arguments = root.find("arguments"))
    file.arguments = read_values(*arguments, false);
  if (const auto symbols = root.find("symbols")) file.symbols = read_values(*symbols, true);
  return file;
}

std::vector<fs::path> inputs_of(const LaunchFile& file) {
  std::vector<fs::path> paths{file.path, file.source};
  add_paths(file, &ValueSpec::file, paths);
  add_paths(file, &ValueSpec::expected_file, paths);
  return paths;
}

std::vector<fs::path> outputs_of(const LaunchFile& file) {
  std::vector<fs::path> paths;
  add_paths(file, &ValueSpec::save, paths);
  return paths;
}

bool reads_results(const LaunchFile& file) {
  return std::ranges::any_of(file.arguments, is_read) || std::ranges::any_of(file.symbols, is_read);
}

}  // namespace lanewise::target
