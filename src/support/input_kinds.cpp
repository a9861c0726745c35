#include "support/input_kinds.hpp"

#include <algorithm>
#include <array>
#include <fstream>
#include <string>

#include "support/text.hpp"

namespace lanewise {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view kProfileSignature = "\x50\x2A\x4D\x18\x0C\0\0\0LANEWISE"sv;

constexpr InputKind kSource{"a source file"};
constexpr InputKind kBinary{"a program or a library", Format::program};
constexpr InputKind kProfile{"a profile", Format::profile};

constexpr std::pair<std::string_view, InputKind> kSignatures[] = {
    {"\177ELF", kBinary},
    {"!<arch>\n", kBinary},
    {"\x50\xED\x55\xBA", kBinary},  // a fatbin
    {"#!", {"a script"}},
    {kProfileSignature, kProfile},
    {"\x93NUMPY", {"a NumPy array", Format::npy}}};

// Extensions and whole names, in lower case.
constexpr std::pair<std::string_view, InputKind> kNames[] = {
    {" .cu .cuh .c .cc .cpp .cxx .c++ .h .hh .hpp .hxx .h++ .inc .inl .ipp .tpp .tcc .def .cl .hip "
     ".f .for .f77 .f90 .f95 .f03 .f08 .cuf .s .ll .py .pyx .ipynb .jl .rs .sh .mk .cmake makefile "
     "gnumakefile cmakelists.txt ",
     kSource},
    {" .ptx ", {"a PTX file", Format::ptx}},
    {" .toml ", {"a TOML file", Format::toml}},
    {" .csv .tsv ", {"a table of data", Format::csv}},
    {" .lwi ", {"an index of kernels", Format::index}}};

}  // namespace

std::string peek_file(const std::filesystem::path& path, std::size_t most) {
  std::error_code error;
  const std::size_t size = std::filesystem::file_size(path, error);
  if (error) return {};
  std::string bytes(std::min(size, most), '\0');
  bytes.resize(std::ifstream(path).read(bytes.data(), bytes.size()).gcount());
  return bytes;
}

std::optional<InputKind> input_kind(const std::filesystem::path& path, std::string_view start) {
  for (const auto& [signature, kind] : kSignatures) {
    if (start.starts_with(signature)) return kind;
  }
  for (const std::filesystem::path& part : {path.extension(), path.filename()}) {
    const std::string word = " " + lower_case(part.string()) + " ";
    for (const auto& [names, kind] : kNames) {
      if (names.find(word) != std::string_view::npos) return kind;
    }
  }
  if (path.extension() == ".json" && start.find("\"ConfigurationSpace\"") != std::string_view::npos)
    return InputKind{"a T1 tuning space"};
  return std::nullopt;
}

bool is_earlier_result(std::string_view bytes) {
  const auto holds = [&](std::string_view text) { return bytes.find(text) != bytes.npos; };
  constexpr std::array kResultKeys{"\n  \"kernels\": [", "\n  \"predictions\": [",
                                   "\n  \"methods\": [", "\n  \"measured\": ", "\n  \"runs\": ["};
  const bool is_document =
      bytes.starts_with("{\n  \"schema\": 1,\n") && std::ranges::any_of(kResultKeys, holds);
  return is_document || bytes.starts_with(kProfileSignature) ||
         holds("\n<title>Lanewise</title>\n") || holds("\n// lanewise: ");
}

}  // namespace lanewise
