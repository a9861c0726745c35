#include "ptx/signature.hpp"

namespace lanewise::ptx {
namespace {

std::uint64_t bits_in(const Variable& variable) {
  return variable.type == Type::pred ? variable.vector_width : variable.size() * 8;
}

}  // namespace

std::uint64_t bits_passed(const Function& function, const Operand& operand) {
  if (operand.kind == Operand::Kind::variable) return bits_in(function.variables[operand.id]);
  std::uint64_t bits = 0;
  for (const Operand& element : elements_of(operand))
    bits += bits_of(function.registers[element.id].type);
  return bits;
}

Signature signature_of(const Function& function) {
  Signature signature;
  for (const Operand& result : function.results)
    signature.results.push_back(bits_passed(function, result));
  for (const Operand& parameter : function.parameters) {
    signature.parameters.push_back(bits_passed(function, parameter));
  }
  return signature;
}

Signature signature_of(const Prototype& prototype) {
  Signature signature;
  for (const Variable& result : prototype.results) signature.results.push_back(bits_in(result));
  for (const Variable& parameter : prototype.parameters)
    signature.parameters.push_back(bits_in(parameter));
  return signature;
}

}  // namespace lanewise::ptx
