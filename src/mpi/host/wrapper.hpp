// `lanewise mpi cc`, `c++` and `fort`: clang and flang with the plug-in. Linking a program that
// uses MPI yields its predictor; any other program is linked as it is.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace lanewise::mpi {

enum class Language : std::uint8_t { c, cxx, fortran };

// Returns the exit status.
int run_wrapper(Language language, const std::vector<std::string>& words);

}  // namespace lanewise::mpi
