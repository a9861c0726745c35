// Finds the device code in a cubin, a fatbin, an object, an archive, a library or an executable.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "support/error.hpp"
#include "toolchain/fatbin.hpp"

namespace lanewise::toolchain {

// One compiled source file or device link. A bare cubin is a unit with one image.
struct Unit {
  std::string container;  // "app", or "libsolver.a(lu.o)"
  Fatbin fatbin;
};

// Whether the bytes start as one of those files does.
bool is_container(std::string_view bytes);

// The units point into `bytes`. Empty fatbins are left out, and so is NVIDIA's device runtime,
// which nvcc adds to every -rdc program. Damage is an InputError at `name`.
std::vector<Unit> find_units(std::string_view bytes, const std::string& name);

// The same for the pointer that __cudaRegisterFatBinary gets.
std::vector<Unit> registered_units(const void* wrapper, const std::string& name);

bool has_kernels(std::string_view cubin, const std::string& name);

// For device code that is only machine code; the fix asks for PTX of the given architecture.
InputError no_ptx_error(const std::string& name, std::uint32_t architecture);

// A name for messages: "app(main.sm_80.ptx)". Where nvcc recorded no source, `index` stands in.
std::string image_name(const Unit& unit, const Image& image, std::size_t index);

}  // namespace lanewise::toolchain
