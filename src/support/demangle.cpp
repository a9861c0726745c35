#include "support/demangle.hpp"

#include <cxxabi.h>

#include <algorithm>
#include <cstdlib>
#include <memory>

namespace lanewise {

std::string demangle(const std::string& symbol) {
  if (!symbol.starts_with("_Z")) return symbol;  // or a kernel named `f` would become `float`
  const std::unique_ptr<char, decltype(&std::free)> text(
      abi::__cxa_demangle(symbol.c_str(), nullptr, nullptr, nullptr), &std::free);
  if (!text) return symbol;
  // ABI tags say nothing to a reader, and Numba's run to a hundred letters.
  std::string name = text.get();
  for (std::size_t tag = name.find("[abi:"); tag != std::string::npos; tag = name.find("[abi:")) {
    name.erase(tag, std::min(name.find(']', tag), name.size()) - tag + 1);
  }
  return name;
}

}  // namespace lanewise
