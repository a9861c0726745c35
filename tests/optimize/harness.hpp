// Small kernels and launches for the tests of the passes.
#pragma once

#include <fmt/core.h>

#include <cstring>
#include <memory>
#include <string>
#include <vector>

#include "optimize/check.hpp"
#include "ptx/parser.hpp"
#include "ptx/verifier.hpp"

namespace lanewise::optimize::test {

inline constexpr unsigned kThreads = 64;
inline constexpr unsigned kWords = 1024;

// The kernel `k`. %in and %out point to the thread's word of two buffers, %t is its index, %x its
// input, and %odd whether the index is odd.
inline std::string kernel_text(const std::string& body, const std::string& declarations = "") {
  return fmt::format(R"(.version 8.0
.target sm_80
.address_size 64
{}
.visible .entry k(.param .u64 input, .param .u64 output) {{
  .reg .b32 %t, %x, %r<64>; .reg .f32 %f<64>; .reg .b64 %in, %out, %d<32>; .reg .pred %odd, %p<16>;
  mov.u32 %t, %tid.x; and.b32 %x, %t, 1; setp.ne.u32 %odd, %x, 0;
  ld.param.u64 %in, [input]; cvta.to.global.u64 %in, %in; mad.wide.u32 %in, %t, 4, %in;
  ld.param.u64 %out, [output]; cvta.to.global.u64 %out, %out; mad.wide.u32 %out, %t, 4, %out;
  ld.global.u32 %x, [%in];
{}
  ret;
}}
)",
                     declarations, body);
}

inline std::shared_ptr<const ptx::Module> kernel(const std::string& body,
                                                 const std::string& declarations = "") {
  auto module = std::make_shared<ptx::Module>(ptx::parse(kernel_text(body, declarations), "k.ptx"));
  ptx::verify(*module);
  return module;
}

inline profile::CapturedLaunch launch() {
  profile::CapturedLaunch launch{.kernel = "k", .block = {kThreads}};
  std::vector<std::byte> input(4 * kWords);
  for (std::uint32_t i = 0; i < kWords; ++i) {
    const std::uint32_t word = (i * 2654435761U) >> 12;
    std::memcpy(&input[4 * i], &word, 4);
  }
  launch.add_buffer_parameter(input);
  launch.add_buffer_parameter(std::vector<std::byte>(4 * kWords));
  return launch;
}

}  // namespace lanewise::optimize::test
