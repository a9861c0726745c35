#include "support/demangle.hpp"

#include <cxxabi.h>

#include <cstdlib>
#include <memory>

namespace lanewise {

std::string demangle(const std::string& symbol) {
  if (!symbol.starts_with("_Z")) return symbol;  // or a kernel named `f` would become `float`
  const std::unique_ptr<char, decltype(&std::free)> text(
      abi::__cxa_demangle(symbol.c_str(), nullptr, nullptr, nullptr), &std::free);
  return text ? text.get() : symbol;
}

}  // namespace lanewise
