// The generated kernels as CUDA source, for an ordinary build. Their bodies are inline PTX, so they
// share the variables and functions of the file that includes them.
#pragma once

#include <string>
#include <string_view>

#include "regroup/code/legality.hpp"
#include "regroup/code/slice.hpp"
#include "regroup/grouping/table.hpp"

namespace lanewise::regroup {

// A kernel with its regrouped copy and its slice.
struct Code {
  std::string stem;  // the kernel's name as an identifier, which starts the others' names
  ptx::Module module;
  ptx::FunctionId original = 0;
  ptx::FunctionId regrouped = 0;
  Slice slice;
  Shape shape;
  Legality legality;
};

std::string stem_of(const std::string& symbol);

// It includes "regroup.cuh", and Regrouper::prepare will use `window` and `spread`.
std::string cuda_header(const Code& code, Window window, bool spread);

// The text of include/lanewise/regroup.cuh.
std::string_view runtime_header();

}  // namespace lanewise::regroup
