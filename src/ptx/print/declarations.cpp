#include "ptx/print/declarations.hpp"

#include <fmt/core.h>

#include <cstring>
#include <map>

namespace lanewise::ptx {
namespace {

class InitializerPrinter {
 public:
  InitializerPrinter(const Module& module, const Function* function, const Variable& variable)
      : module_(module),
        function_(function),
        variable_(variable),
        counts_(variable.dimensions),
        end_(variable.initial_bytes.size()) {
    if (variable.vector_width > 1) counts_.push_back(variable.vector_width);
    for (const Relocation& relocation : variable.relocations) {
      relocations_.emplace(relocation.offset, &relocation);
      end_ = std::max(end_, relocation.offset + relocation.bytes);
    }
  }

  std::string print() {
    if (end_ != 0) {
      text_ = " = ";
      print_level(0, 0, variable_.size());
    }
    return std::move(text_);
  }

 private:
  // Arrays end after their last initial value; vectors must be whole.
  void print_level(std::size_t level, std::uint64_t start, std::uint64_t bytes) {
    if (level == counts_.size()) return print_element(start);
    const std::uint64_t stride = bytes / counts_[level];
    const bool is_vector = level == variable_.dimensions.size();
    text_ += '{';
    for (std::uint64_t at = 0; at < counts_[level] && (is_vector || start + at * stride < end_);
         ++at) {
      if (at != 0) text_ += ", ";
      print_level(level + 1, start + at * stride, stride);
    }
    text_ += '}';
  }

  void print_element(std::uint64_t offset) {
    if (const auto found = relocations_.find(offset); found != relocations_.end()) {
      return print_address(*found->second);
    }
    const std::vector<std::uint8_t>& bytes = variable_.initial_bytes;
    Operand literal{.kind = variable_.type == Type::f32   ? Operand::Kind::f32
                            : variable_.type == Type::f64 ? Operand::Kind::f64
                                                          : Operand::Kind::integer};
    if (offset < bytes.size()) {
      std::memcpy(&literal.value, &bytes[offset],
                  std::min<std::size_t>(
                      {bytes_of(variable_.type), sizeof literal.value, bytes.size() - offset}));
    }
    text_ += print_literal(literal);
  }

  void print_address(const Relocation& relocation) {
    const Operand& target = relocation.target;
    std::string address = target.kind == Operand::Kind::function ? module_.functions[target.id].name
                          : target.kind == Operand::Kind::variable && function_ != nullptr
                              ? function_->variables[target.id].name
                              : module_.variables[target.id].name;
    if (relocation.generic) address = fmt::format("generic({})", address);
    address += print_offset(target.value);
    text_ +=
        relocation.bytes != 1
            ? address
            : fmt::format("0x{:X}({})", std::uint64_t{0xFF} << 8 * relocation.first_byte, address);
  }

  const Module& module_;
  const Function* function_;
  const Variable& variable_;
  std::vector<std::uint64_t> counts_;  // the dimensions, then the vector's width
  std::uint64_t end_;                  // of the initial values
  std::map<std::uint64_t, const Relocation*> relocations_;
  std::string text_;
};

}  // namespace

std::string_view linkage_prefix(Linkage linkage) {
  constexpr std::string_view kPrefixes[] = {"", ".visible ", ".extern ", ".weak ", ".common "};
  return kPrefixes[static_cast<int>(linkage)];
}

std::string print_declarator(const Variable& variable, std::string_view name) {
  std::string text = fmt::format(".{}", name_of(variable.space));
  if (variable.managed) text += " .attribute(.managed)";
  if (!variable.unified.empty()) text += fmt::format(" .attribute(.unified({}))", variable.unified);
  if (variable.alignment != bytes_of(variable.type) * variable.vector_width ||
      (!variable.dimensions.empty() && variable.type == Type::b8)) {
    text += fmt::format(" .align {}", variable.alignment);
  }
  if (variable.vector_width > 1) text += fmt::format(" .v{}", variable.vector_width);
  text += fmt::format(" .{}", info(variable.type).name);
  if (variable.pointee_space) {
    text += " .ptr";
    if (variable.pointee_space != Space::generic)
      text += fmt::format(" .{}", name_of(*variable.pointee_space));
    if (variable.pointee_alignment != 0)
      text += fmt::format(" .align {}", variable.pointee_alignment);
  }
  text.append(" ").append(name);
  for (const std::uint64_t count : variable.dimensions)
    text += count == 0 ? "[]" : fmt::format("[{}]", count);
  return text;
}

std::string print_variable(const Module& module, const Function* function,
                           const Variable& variable) {
  return fmt::format(
      "{}{}{};\n", linkage_prefix(variable.linkage), print_declarator(variable, variable.name),
      variable.fields.empty() ? InitializerPrinter(module, function, variable).print()
                              : " = {" + variable.fields + "}");
}

std::string print_literal(const Operand& literal) {
  const auto bits = static_cast<std::uint64_t>(literal.value);
  if (literal.kind == Operand::Kind::f32) return fmt::format("0f{:08X}", bits);
  if (literal.kind == Operand::Kind::f64) return fmt::format("0d{:016X}", bits);
  return std::to_string(literal.value);
}

std::string print_offset(std::int64_t offset) {
  return offset == 0 ? "" : "+" + std::to_string(offset);
}

}  // namespace lanewise::ptx
