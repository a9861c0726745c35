#include "toolchain/executable.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "support/error.hpp"
#include "toolchain/compiler.hpp"
#include "toolchain/container.hpp"
#include "toolchain/cubin_ptx.hpp"
#include "toolchain/elf.hpp"
#include "toolchain/mapped_file.hpp"

namespace lanewise::toolchain {
namespace {

using Runtime = ExecutableInfo::Runtime;

constexpr std::string_view kSharedRuntime = "libcudart.so.";

// Code from nvcc registers its fatbins with the runtime. If it does not import the function for
// that, the function is inside it.
bool registers_with_own_runtime(const ElfFile& elf) {
  return elf.find_section(".nvFatBinSegment") != nullptr &&
         std::ranges::none_of(elf.dynamic_symbols(), [](const ElfSymbol& symbol) {
           return symbol.section == 0 && symbol.name == "__cudaRegisterFatBinary";
         });
}

// A program without kernels shows the static runtime by its strings: a private entry point of the
// driver, and the name of one of the runtime's errors. They are one literal here, so that Lanewise
// does not find them in itself.
bool has_runtime_strings(const ElfFile& elf) {
  constexpr std::string_view kMarks = "cuGetExportTable cudaErrorCudartUnloading";
  const ElfSection* section = elf.find_section(".rodata");
  if (section == nullptr) return false;
  const auto has = [strings = elf.contents(*section).view()](std::string_view mark) {
    return strings.find(std::string(mark) + '\0') != std::string_view::npos;
  };
  const std::size_t space = kMarks.find(' ');
  return has(kMarks.substr(0, space)) && has(kMarks.substr(space + 1));
}

void find_runtime(const ElfFile& elf, ExecutableInfo& info) {
  if (elf.is_object() || elf.is_cubin()) return;
  for (std::string_view library : elf.needed_libraries()) {
    if (!library.starts_with(kSharedRuntime)) continue;
    library.remove_prefix(kSharedRuntime.size());
    std::from_chars(library.data(), library.data() + library.size(), info.runtime_version);
    info.runtime = Runtime::shared;
  }
  if (registers_with_own_runtime(elf) ||
      (info.runtime == Runtime::none && has_runtime_strings(elf))) {
    info.runtime = Runtime::static_linked;
  }
}

// PTX images are seen without unpacking anything. Only a file with none has its cubins opened.
bool has_ptx(const std::vector<Unit>& units, const std::string& file) {
  const auto has_image = [](const Unit& unit) {
    return choose_image(unit.fatbin, Image::Kind::ptx, kOldestArchitecture) != nullptr;
  };
  return std::ranges::any_of(units, has_image) || std::ranges::any_of(units, [&](const Unit& unit) {
           const Image* cubin = choose_image(unit.fatbin, Image::Kind::cubin, kOldestArchitecture);
           return cubin != nullptr && !embedded_ptx(unpack(*cubin, file), file).empty();
         });
}

// nvcc links an empty cubin even into a program that has no kernels.
bool has_code(const Unit& unit) {
  const Image* cubin = choose_image(unit.fatbin, Image::Kind::cubin, kOldestArchitecture);
  return cubin == nullptr || has_kernels(unpack(*cubin, unit.container), unit.container);
}

}  // namespace

ExecutableInfo inspect_executable(const std::filesystem::path& file) {
  const MappedFile mapped(file);
  ExecutableInfo info;
  if (!is_elf(mapped.bytes())) return info;
  const std::string name = file.string();
  find_runtime(ElfFile(mapped.bytes(), name), info);
  const std::vector<Unit> units = find_units(mapped.bytes(), name);
  info.has_ptx = has_ptx(units, name);
  info.has_device_code = info.has_ptx || std::ranges::any_of(units, has_code);
  return info;
}

void check_runnable(const std::filesystem::path& file) {
  const ExecutableInfo info = inspect_executable(file);
  const Location where{file.string()};
  if (info.runtime == Runtime::static_linked) {
    throw InputError(where, "the static CUDA runtime is linked in, and Lanewise cannot replace it",
                     "link with `-cudart shared`: for a Makefile, set NVCC_APPEND_FLAGS='-cudart "
                     "shared'; for CMake, -DCMAKE_CUDA_RUNTIME_LIBRARY=Shared");
  }
  if (info.runtime == Runtime::shared && info.runtime_version != kRuntimeVersion &&
      info.runtime_version != kRuntimeVersion - 1) {
    throw InputError(
        where,
        fmt::format("it needs the runtime of CUDA {}, and Lanewise provides those of {} and {}",
                    info.runtime_version, kRuntimeVersion - 1, kRuntimeVersion),
        fmt::format("rebuild it with CUDA {} and `-cudart shared`", kRuntimeVersion));
  }
  if (info.has_device_code && !info.has_ptx) throw no_ptx_error(where.file, kOldestArchitecture);
}

}  // namespace lanewise::toolchain
