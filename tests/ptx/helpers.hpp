// Small modules around the text under test, and NVIDIA's assembler as the judge of what is PTX.
#pragma once

#include <string>
#include <string_view>

#include "ptx/parser.hpp"
#include "support/file.hpp"
#include "support/process.hpp"

namespace lanewise::ptx {

// The text starts on line 2.
inline std::string module_text(std::string_view text) {
  return ".version 9.0 .target sm_100a .address_size 64\n" + std::string(text);
}

// The body starts on line 2, in the kernel k, which is the last function.
inline std::string kernel_text(std::string_view body) {
  return ".version 9.0 .target sm_100a .address_size 64 .global .u32 g[8]; .shared .u32 s[8];"
         ".func (.param .b32 y) one(.param .b32 x) { ret; } .entry k(.param .u64 a) {"
         ".reg .pred p, q; .reg .b16 h; .reg .b32 r; .reg .b64 d; .reg .u32 u; .reg .f32 f;\n" +
         std::string(body) + "\n}";
}

inline Module parse_module(std::string_view text) { return parse(module_text(text), "m.ptx"); }
inline Module parse_kernel(std::string_view body) { return parse(kernel_text(body), "m.ptx"); }

// The whole message of the InputError that `action` throws, or nothing.
template <typename Action>
std::string error_of(Action action) {
  try {
    action();
  } catch (const InputError& error) {
    return error.what();
  }
  return "";
}

// What ptxas says if it refuses the text, or nothing.
inline std::string ptxas_errors(const std::string& text, const std::string& target = "sm_100a") {
  const TemporaryDirectory directory;
  write_file_atomically(directory.path() / "in.ptx", text);
  const ProcessResult result = capture_process(
      {.arguments = {PTXAS, "-c", "-arch", target, "in.ptx"}, .directory = directory.path()});
  return result.status == 0 ? "" : "refused: " + result.errors;
}

}  // namespace lanewise::ptx
