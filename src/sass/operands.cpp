#include "sass/operands.hpp"

#include <bit>

#include "support/text.hpp"

namespace lanewise::sass {
namespace {

constexpr unsigned kWarpRegisterBits = 32 * 32;
constexpr unsigned kWarpsInGroup = 4;
constexpr unsigned kFilePredicates = 7;

// 0 unless it is a number below 1,000, which keeps a damaged listing's widths small.
unsigned small_number(std::string_view text) {
  unsigned value = 0;
  return parse_number(text, value) && value < 1000 ? value : 0;
}

// An instruction may end with a mask, of channels or of predicates.
unsigned final_mask(const Instruction& instruction, unsigned all) {
  const Operand& last = instruction.operands.back();
  return last.kind == Operand::Kind::integer ? last.value & all : all;
}

bool is_nth_float_wide(const Instruction& instruction, int nth) {
  for (const std::string& type : instruction.modifiers) {
    if ((type == "F64" || type == "F32" || type.ends_with("F16")) && nth-- == 0)
      return type == "F64";
  }
  return false;
}

unsigned fragment_words(const Instruction& instruction, char matrix) {
  if (instruction.is(Opcode::HMMA) && instruction.has("884")) return 2;  // a step of four products
  const MatrixProduct shape = matrix_product(instruction).value_or(MatrixProduct());
  const unsigned bits = matrix == 'D'   ? shape.m * shape.n * shape.sum_bits
                        : matrix == 'B' ? shape.n * shape.k * shape.factor_bits
                                        : shape.m * shape.k * shape.factor_bits >> shape.is_sparse;
  return std::max(bits / kWarpRegisterBits, 1U);
}

unsigned operand_words(const Instruction& instruction, const Operand& operand, char letter) {
  switch (letter) {
    case '2': return operand.text.ends_with(".F32") ? 1 : 2;  // a scalar among pairs
    case 's': return std::min(access_words(instruction), instruction.has("256") ? 4U : 256U);
    case 'w': return instruction.has("WIDE", "U4TO8") ? 2 : 1;
    case 'a': return instruction.has("WIDE", "HI") ? 2 : 1;
    case 'c': return instruction.has("32") ? 1 : 2;
    case 'f': return instruction.has("F64") ? 2 : 1;
    case 'i': return instruction.has("S64", "U64") ? 2 : 1;
    case 'x':
    case 'y': return is_nth_float_wide(instruction, letter - 'x') ? 2 : 1;
    case 't': {  // The second result takes two channels, and the first the rest.
      const int channels = std::popcount(final_mask(instruction, 0xF));
      const std::size_t first = instruction.operands[0].kind == Operand::Kind::predicate ? 1 : 0;
      return std::clamp(&operand == &instruction.operands[first] ? channels - 2 : channels, 1, 2);
    }
    case 'G':
      return fragment_words(instruction, &operand == instruction.operands.data() + 1 ? 'A' : 'D');
    case 'A':
    case 'B':
    case 'D': return fragment_words(instruction, letter);
    default: return 1;
  }
}

void add_words(Register first, unsigned words, std::vector<Register>& registers) {
  if (first == kNoRegister) return;
  for (unsigned next = first; next < first + words && next < kRegisterCount; ++next)
    registers.push_back(next);
}

void add_registers(const Instruction& instruction, const Operand& operand, char letter,
                   std::vector<Register>& registers) {
  if (operand.kind == Operand::Kind::reg) {
    add_words(operand.reg, operand_words(instruction, operand, letter), registers);
  } else if (operand.kind == Operand::Kind::predicates) {
    for (unsigned bit = 0; bit < kFilePredicates; ++bit)
      add_words(operand.reg + bit, final_mask(instruction, 0xFF) >> bit & 1, registers);
  } else {
    // .E means a 64-bit address, to which a 32-bit register may be added.
    const bool is_long =
        operand.kind == Operand::Kind::address && instruction.has("E") &&
        !(instruction.is(Opcode::LDGSTS) && &operand == instruction.operands.data());
    const auto says = [&](const char* suffix) {
      return operand.text.find(suffix) != std::string::npos;
    };
    add_words(operand.reg, says(".64") || (is_long && !says(".U32")) ? 2 : 1, registers);
    add_words(operand.uniform, is_long ? 2 : 1, registers);
    add_words(operand.descriptor, 2, registers);
  }
}

// Calls `visit` with each result and its letter, and returns how many there are.
std::size_t for_each_result(const Instruction& instruction, const auto& visit) {
  std::size_t count = 0;
  for (const char letter : instruction.info().operands) {
    if (letter == ':' || count == instruction.operands.size()) break;
    const Operand& operand = instruction.operands[count];
    const bool is_predicate =
        operand.kind == Operand::Kind::predicate || operand.kind == Operand::Kind::predicates;
    if (letter == 'p' ? !is_predicate : operand.kind != Operand::Kind::reg) continue;
    visit(operand, letter);
    ++count;
  }
  return count;
}

}  // namespace

std::span<const Operand> sources(const Instruction& instruction) {
  return std::span(instruction.operands).subspan(for_each_result(instruction, [](auto&, char) {}));
}

std::vector<Register> registers_written(const Instruction& instruction) {
  std::vector<Register> written;
  for_each_result(instruction, [&](const Operand& result, char letter) {
    add_registers(instruction, result, letter, written);
  });
  return written;
}

std::vector<Register> registers_read(const Instruction& instruction) {
  std::string_view letters = instruction.info().operands;
  letters = letters.substr(0, letters.find('/')).substr(letters.find(':') + 1);
  std::vector<Register> read;
  add_words(instruction.guard, 1, read);
  for (const Operand& source : sources(instruction)) {
    add_registers(instruction, source, letters[0], read);
    if (source.kind != Operand::Kind::predicate && source.kind != Operand::Kind::address &&
        letters.size() > 1)
      letters.remove_prefix(1);
  }
  return read;
}

unsigned access_words(const Instruction& instruction) {
  if (instruction.has("256")) return 8;
  if (instruction.has("128", "4", "F32x4", "F16x8", "BF16x8", "E4M3x16", "E5M2x16")) return 4;
  if (instruction.has("64", "2", "F64", "S64", "U64", "F32x2", "F16x4", "BF16x4")) return 2;
  // Tensor memory moves a number of tiles, such as .x4.
  const unsigned tile = instruction.has("16dp256bit") ? 4 : instruction.has("16dp128bit") ? 2 : 1;
  for (const std::string_view modifier : instruction.modifiers) {
    if (modifier.starts_with('x')) return tile * small_number(modifier.substr(1));
  }
  return tile;
}

// The shape is a modifier: "16x8x16", or "16816" and "884" with m of 16 or 8 and n of 8.
std::optional<MatrixProduct> matrix_product(const Instruction& instruction) {
  const std::string_view letters = instruction.info().operands;
  const std::size_t slash = letters.find('/');
  if (slash == std::string_view::npos) return std::nullopt;
  const unsigned bits = small_number(letters.substr(slash + 1));
  const bool sums_halves = !instruction.has("F32") && !instruction.is(Opcode::IMMA, Opcode::IGMMA);
  MatrixProduct product{.factor_bits = instruction.has("TF32")       ? 32
                                       : instruction.has("S4", "U4") ? 4
                                                                     : bits,
                        .sum_bits = bits == 64                ? 64U
                                    : sums_halves && bits > 1 ? 16U
                                                              : 32U,
                        .is_sparse = instruction.has("SP")};
  for (const std::string_view modifier : instruction.modifiers) {
    std::vector<std::string_view> sizes = split(modifier, 'x');
    if (modifier.starts_with("168")) sizes = {"16", "8", modifier.substr(3)};
    if (modifier.starts_with("88")) sizes = {"8", "8", modifier.substr(2)};
    if (sizes.size() != 3) continue;
    product.m = small_number(sizes[0]) / (letters[slash - 1] == 'G' ? kWarpsInGroup : 1);
    product.n = small_number(sizes[1]);
    product.k = small_number(sizes[2]);
    return product;
  }
  return std::nullopt;
}

}  // namespace lanewise::sass
