// Which of a program's kernels a replacement stands for. A name does not say: files and libraries
// may each have a kernel of that name, and the source may have changed. So `optimize` ends its PTX
// with comments that give the digests of the kernels that it saw:
//
//   // lanewise: replaces _Z1kPj 0123456789abcdef
//   // lanewise: leaves _Z1kPj fedcba9876543210
//
// A kernel without them goes by its name.
#pragma once

#include <map>
#include <set>
#include <string>

#include "profile/module_text.hpp"

namespace lanewise::profile {

struct Marks {
  std::set<std::string> replaces;
  std::set<std::string> leaves;  // other kernels of the same name
  std::uint32_t line = 0;        // of the first mark
};
using MarksByKernel = std::map<std::string, Marks>;

// Throws InputError for a mark that is malformed.
MarksByKernel read_marks(const PtxText& text);
std::string to_comments(const MarksByKernel& marks);

// What the kernels without marks have replaced in one process.
class ReplacedByName {
 public:
  // For a module as `assemble` leaves it. Throws InputError if a name has now matched two different
  // kernels, or is in two replacements.
  void note(const ModuleText& module);

 private:
  struct Match {
    std::string file;
    std::string digest;
    std::string unit;
  };
  std::map<std::string, Match> matches_;
};

}  // namespace lanewise::profile
