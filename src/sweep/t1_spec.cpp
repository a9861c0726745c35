// T1 is Python where a launch file is C, so each point's numbers are worked out here, and its
// launch file holds just the results.
#include "sweep/t1_spec.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <memory>

#include "support/file.hpp"
#include "support/text.hpp"
#include "sweep/json_entry.hpp"
#include "sweep/python_expression.hpp"
#include "target/npy.hpp"

namespace lanewise::sweep {
namespace {

namespace fs = std::filesystem;
using python::Scope;
using python::Value;
using target::Formula;
using target::ValueSpec;

constexpr std::array kAxes{"X", "Y", "Z"};

// Gives Python's errors the place of `entry`.
auto at_place(const JsonEntry& entry, auto action) {
  try {
    return action();
  } catch (const python::Error& error) {
    throw entry.error(fmt::format("{} in \"{}\"", error.what(), entry.text().substr(0, 80)));
  }
}

Value evaluate(const JsonEntry& entry, Scope& scope) {
  return at_place(entry, [&] { return python::parse(entry.text())(scope); });
}

std::int64_t evaluate_count(const JsonEntry& entry, Scope& scope, std::int64_t least = 1) {
  const std::int64_t count = at_place(entry, [&] { return evaluate(entry, scope).whole(); });
  if (count < least) throw entry.error(fmt::format("{} is less than {}", count, least));
  return count;
}

Formula formula(const JsonEntry& entry, std::string text) {
  return {entry.where(), entry.key(), std::move(text)};
}

std::string text_or(const JsonEntry& entry, std::string_view name, const std::string& otherwise) {
  const std::optional<JsonEntry> found = entry.find(name);
  return found ? found->text() : otherwise;
}

std::vector<JsonEntry> list_of(const JsonEntry& entry, std::string_view name) {
  const std::optional<JsonEntry> found = entry.find(name);
  return found ? found->items() : std::vector<JsonEntry>();
}

fs::path existing_file(const JsonEntry& entry, const fs::path& spec) {
  std::string name = entry.text();
  std::ranges::replace(name, '\\', '/');
  fs::path path = spec.parent_path() / name;
  std::error_code ignored;
  if (fs::is_regular_file(path, ignored)) return path;
  throw entry.error("there is no file " + path.string(), "paths start from the T1 file's folder");
}

Parameter read_parameter(const JsonEntry& entry) {
  Parameter parameter{entry.at("Name").text()};
  if (target::words_in(parameter.name) != std::set{parameter.name} ||
      std::isdigit(static_cast<unsigned char>(parameter.name[0])) != 0) {
    throw entry.at("Name").error("this is not a name as C has them");
  }
  const JsonEntry values = entry.at("Values");
  Scope empty;
  const Value all = evaluate(values, empty);
  for (const Value& value : at_place(values, [&] { return all.list(); })) {
    if (std::holds_alternative<Value::List>(value.held)) throw values.error("a value is a list");
    parameter.values.push_back(value.text());
  }
  if (parameter.values.empty()) throw values.error("the list is empty");
  return parameter;
}

// A number if the text spells one.
Value value_of(const std::string& text) {
  try {
    Scope empty;
    Value value = python::parse(text)(empty);
    return std::holds_alternative<Value::List>(value.held) ? Value{text} : value;
  } catch (const python::Error&) {
    return {text};
  }
}

// "float4" is 4 of "float".
std::pair<const target::ElementType*, std::int64_t> read_type(const JsonEntry& argument) {
  const JsonEntry entry = argument.at("Type");
  const std::string name = entry.text();
  if (const auto* type = target::find_element_type(name)) return {type, 1};
  if (name == "custom") {
    Scope empty;
    return {target::find_element_type("u8"), evaluate_count(argument.at("TypeSize"), empty)};
  }
  for (const char* base : {"half", "float", "double"}) {
    for (const int width : {2, 4, 8, 16}) {
      if (name == base + std::to_string(width)) return {target::find_element_type(base), width};
    }
  }
  throw entry.error(fmt::format("unknown type '{}'", name), "use float, int32 or another of T1's");
}

class T1File {
 public:
  T1File(const JsonEntry& kernel, Spec& spec, std::vector<std::string> definitions)
      : kernel_(kernel), parameters_(spec.parameters), definitions_(std::move(definitions)) {
    if (const JsonEntry language = kernel.at("Language"); language.text() != "CUDA") {
      throw language.error(fmt::format("Lanewise runs CUDA, and not {}", language.text()));
    }
    common_ = {spec.path, existing_file(kernel.at("KernelFile"), spec.path),
               formula(kernel.at("KernelName"), kernel.at("KernelName").text())};
    spec.source = common_.source;
    spec.inputs = {spec.path, common_.source};
    for (const JsonEntry& flag : list_of(kernel, "CompilerOptions")) {
      common_.nvcc_flags.push_back(flag.text());
    }
    for (const Parameter& parameter : parameters_) {
      Value::List values;
      for (const std::string& text : parameter.values) values.push_back(value_of(text));
      choices_[parameter.name] = {values};
    }
    for (const std::string& definition : definitions_) {
      const std::size_t equals = definition.find('=');
      const std::string name = definition.substr(0, equals);
      spec.constants[name] = equals == std::string::npos ? "1" : definition.substr(equals + 1);
      constants_[name] = value_of(spec.constants[name]);
    }
    for (const JsonEntry& argument : list_of(kernel, "Arguments")) store_contents(argument, spec);
  }

  Scope scope_at(const Point& point, std::size_t parameters) const {
    Scope scope{constants_, &choices_};
    for (std::size_t i = 0; i < parameters; ++i) {
      scope.values[parameters_[i].name] = choices_.at(parameters_[i].name).list()[point[i]];
    }
    return scope;
  }

  Launch launch(const Point& point) const {
    Scope scope = scope_at(point, parameters_.size());
    target::LaunchFile file = common_;
    add_shape(file, scope);
    const JsonEntry shared = kernel_.find("SharedMemory").value_or(kernel_);
    file.shared_bytes = formula(shared, kernel_.find("SharedMemory")
                                            ? std::to_string(evaluate_count(shared, scope, 0))
                                            : "0");
    for (const JsonEntry& argument : list_of(kernel_, "Arguments"))
      add_argument(argument, file, scope);
    std::vector<std::string> all = Spec{.parameters = parameters_}.definitions(point);
    all.insert(all.end(), definitions_.begin(), definitions_.end());
    target::Configuration configuration = configure(file, all);
    return {std::move(file), std::move(configuration)};
  }

 private:
  // Kernel Tuner divides ProblemSize by GridDivX and so on, whatever GlobalSize says. KTT has only
  // GlobalSize, which counts threads or blocks.
  void add_shape(target::LaunchFile& file, Scope& scope) const {
    const std::vector<JsonEntry> problem = list_of(kernel_, "ProblemSize");
    if (problem.size() > kAxes.size()) throw problem.back().error("there are at most three sizes");
    Value::List sizes;
    for (const JsonEntry& size : problem) sizes.emplace_back().held = evaluate_count(size, scope);
    scope.values["ProblemSize"] = {sizes};
    const std::string unit = text_or(kernel_, "GlobalSizeType", "CUDA");
    if (unit != "CUDA" && unit != "OpenCL" && unit != "Vulkan") {
      throw kernel_.at("GlobalSizeType").error("use CUDA to count blocks, or OpenCL for threads");
    }
    const JsonEntry local = kernel_.at("LocalSize");
    const JsonEntry global = kernel_.at(problem.empty() ? "GlobalSize" : "ProblemSize");
    const auto extent = [&](const JsonEntry& entry, const char* axis) {
      entry.allow_only({kAxes.begin(), kAxes.end()});
      return entry.find(axis) ? evaluate_count(entry.at(axis), scope) : 1;
    };
    for (std::size_t i = 0; i < kAxes.size(); ++i) {
      const char* axis = kAxes.at(i);
      const std::int64_t threads = extent(local, axis);
      std::int64_t blocks = problem.empty()    ? extent(global, axis)
                            : i < sizes.size() ? sizes[i].whole()
                                               : 1;
      const auto divide = [&](std::int64_t divisor) { blocks = (blocks - 1) / divisor + 1; };
      const auto divisors = kernel_.find(std::string("GridDiv") + axis);
      if (divisors && !problem.empty()) {
        for (const JsonEntry& divisor : divisors->items()) divide(evaluate_count(divisor, scope));
      } else if (!problem.empty() || unit == "OpenCL") {
        divide(threads);
      }
      file.block.push_back(formula(local, std::to_string(threads)));
      file.grid.push_back(formula(global, std::to_string(blocks)));
      if (problem.empty()) continue;
      // The macros that Kernel Tuner gives every kernel.
      file.macros[fmt::format("grid_size_{}", "xyz"[i])] = file.grid.back();
      file.macros[fmt::format("block_size_{}", "xyz"[i])] = file.block.back();
      file.macros["kernel_tuner"] = formula(global, "1");
    }
  }

  void add_argument(const JsonEntry& entry, target::LaunchFile& file, Scope& scope) const {
    const auto [type, width] = read_type(entry);
    ValueSpec spec{entry.where(), text_or(entry, "Name", ""), entry.key(),
                   formula(entry, std::string(type->name))};
    const std::string memory = entry.at("MemoryType").text();
    const auto fill_value = [&] {
      return formula(entry.at("FillValue"), evaluate(entry.at("FillValue"), scope).text());
    };
    if (memory == "Scalar") {
      if (width > kMaxScalarBytes) throw entry.error("this is too large to pass by value");
      spec.value.assign(width, fill_value());
      file.arguments.push_back(spec);
      return;
    }
    if (memory != "Vector" && memory != "Symbol" && memory != "Local") {
      throw entry.at("MemoryType").error("use Scalar, Vector, Local or Symbol");
    }
    const std::int64_t size =
        memory == "Symbol" && !entry.find("Size") ? 1 : evaluate_count(entry.at("Size"), scope, 0);
    spec.count = formula(entry, fmt::format("{} * {}", size, width));
    if (memory == "Local") {
      file.shared_bytes->text += fmt::format(" + {} * {}", spec.count->text, type->bytes);
      return;
    }
    spec.is_buffer = true;
    if (const auto stored = contents_.find(entry.key()); stored != contents_.end()) {
      spec.fill = ValueSpec::Fill::file;
      spec.file = stored->second;
    } else if (text_or(entry, "FillType", "") == "Random") {
      spec.fill = ValueSpec::Fill::random;
      if (entry.find("FillValue")) spec.max = fill_value();
      if (const auto seed = entry.find("RandomSeed")) spec.seed = formula(*seed, seed->text());
    } else if (entry.find("FillValue") && evaluate(entry.at("FillValue"), scope).is_true()) {
      spec.fill = ValueSpec::Fill::constant;
      spec.data = {fill_value()};
    }
    if (memory == "Vector") file.arguments.push_back(spec);
    if (memory == "Symbol" || text_or(entry, "MemType", "") == "Constant") {
      spec.name = entry.at("Name").text();
      file.symbols.push_back(spec);
    }
  }

  // Raw files and generators become .npy files, once for the whole sweep.
  void store_contents(const JsonEntry& entry, Spec& spec) {
    const std::string fill = text_or(entry, "FillType", "Constant");
    if (fill == "Constant" || fill == "Random") return;
    if (fill != "BinaryRaw" && fill != "Generator") {
      throw entry.at("FillType")
          .error(fmt::format("'{}' is not supported", fill),
                 "use Constant, Random, Generator or BinaryRaw");
    }
    const auto [type, width] = read_type(entry);
    const JsonEntry source = entry.at("DataSource");
    Scope scope{constants_, &choices_};
    const std::uint64_t size = evaluate_count(entry.at("Size"), scope);
    if (size > kMaxFileBytes / type->bytes / width) throw entry.error("this is over 1 GiB");
    std::string bytes(size * width * type->bytes, '\0');
    if (fill == "BinaryRaw") {
      const std::string raw = read_file(spec.inputs.emplace_back(existing_file(source, spec.path)));
      if (raw.size() < bytes.size()) {
        throw source.error(
            fmt::format("it has {} bytes, and {} are needed", raw.size(), bytes.size()));
      }
      raw.copy(bytes.data(), bytes.size());
    } else {
      at_place(source, [&, element = type] { generate(source, *element, scope, bytes); });
    }
    if (!folder_) folder_ = std::make_unique<TemporaryDirectory>();
    const fs::path path = folder_->path() / fmt::format("{}.npy", contents_.size());
    write_file_atomically(path, npy_file(*type, {size * width}, bytes));
    contents_[entry.key()] = path;
  }

  static void generate(const JsonEntry& source, const target::ElementType& type, Scope& scope,
                       std::string& bytes) {
    const python::Expression element = python::parse(source.text());
    for (std::int64_t i = 0; i * type.bytes < std::ssize(bytes); ++i) {
      scope.values["i"] = {i};
      scope.steps = 0;
      const Value value = element(scope);
      const target::Number number = type.is_real() ? target::Number(value.real())
                                                   : target::Number(target::Whole{value.whole()});
      if (!type.store(number, reinterpret_cast<std::byte*>(&bytes[i * type.bytes]))) {
        throw python::Error(fmt::format("{} is not a value of {}", value.text(), type.name));
      }
    }
  }

  static constexpr std::int64_t kMaxScalarBytes = 32764;  // all of a kernel's parameters

  JsonEntry kernel_;
  std::vector<Parameter> parameters_;
  std::vector<std::string> definitions_;
  target::LaunchFile common_;
  std::map<std::string, Value> choices_;
  std::map<std::string, Value> constants_;
  std::unique_ptr<TemporaryDirectory> folder_;
  std::map<std::string, fs::path> contents_;  // by the argument's key
};

Restriction read_condition(const JsonEntry& entry, const Spec& spec,
                           const std::shared_ptr<const T1File>& file) {
  const python::Expression rule = at_place(entry, [&] { return python::parse(entry.text()); });
  const std::set<std::string> words = target::words_in(entry.text());
  std::size_t needed = spec.parameters.size();
  while (needed > 0 && !words.contains(spec.parameters[needed - 1].name)) --needed;
  return {needed, [entry, rule, file, needed](const Point& point) {
            Scope scope = file->scope_at(point, needed);
            return at_place(entry, [&] { return rule(scope).is_true(); });
          }};
}

}  // namespace

Spec parse_t1_spec(std::string_view text, const fs::path& path,
                   const std::vector<std::string>& definitions) {
  const JsonEntry root = JsonEntry::parse(text, path.string());
  const JsonEntry space = root.at("ConfigurationSpace");
  space.allow_only({"TuningParameters", "Conditions"});
  Spec spec{path};
  for (const JsonEntry& entry : space.at("TuningParameters").items()) {
    Parameter parameter = read_parameter(entry);
    if (std::ranges::count(spec.parameters, parameter.name, &Parameter::name) != 0) {
      throw entry.error(fmt::format("'{}' is defined twice", parameter.name), "keep one");
    }
    spec.parameters.push_back(std::move(parameter));
  }
  if (spec.parameters.empty()) throw space.at("TuningParameters").error("the list is empty");
  std::vector<std::string> others = override_parameters(spec.parameters, definitions);
  const auto file =
      std::make_shared<const T1File>(root.at("KernelSpecification"), spec, std::move(others));
  for (const JsonEntry& condition : list_of(space, "Conditions")) {
    spec.restrictions.push_back(read_condition(condition.at("Expression"), spec, file));
  }
  spec.launch = [file](const Point& point) { return file->launch(point); };
  return spec;
}

}  // namespace lanewise::sweep
