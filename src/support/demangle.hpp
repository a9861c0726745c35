// C++ symbols as people write them.
#pragma once

#include <string>

namespace lanewise {

// The demangled form of a symbol, or the symbol itself if it is not mangled.
std::string demangle(const std::string& symbol);

}  // namespace lanewise
