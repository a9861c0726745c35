// The source lines of one kernel, kept so that its module or listing can be let go.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "ptx/module.hpp"

namespace lanewise::similarity {

struct LineRange {
  std::string file;  // empty if the code has no lines
  std::uint32_t first = 0;
  std::uint32_t last = 0;
};

class SourceMap {
 public:
  using Id = std::uint32_t;

  // A line, inlined at another or at none.
  Id add(const std::string& file, std::uint32_t line, Id inlined_at = ptx::kNone);

  // An origin of a module's or a listing's, with the calls that it was inlined through.
  Id add(std::span<const std::string> files, std::span<const ptx::Origin> origins,
         std::uint32_t origin);

  // The lines that these places span, in the innermost function that holds nearly all of them.
  LineRange range(std::span<const Id> places) const;

 private:
  std::vector<std::string> files_;
  std::vector<ptx::Origin> places_;
  std::map<std::array<std::uint32_t, 3>, Id> known_;
};

}  // namespace lanewise::similarity
