#include "cuda/device/device_runtime.hpp"

#include <algorithm>
#include <string>

namespace lanewise::cuda {
namespace {

// The grid's handle is the address of its workspace, whose second word is the barrier. The blocks'
// arrivals add up to 2^31, so the top bit turns when the last has come. The toolkit's inline
// barrier leaves that word in the same state, and a kernel may use both.
constexpr const char* kGridBarrier = R"(.version 6.3
.target sm_70
.address_size 64

.weak .func (.param .b64 handle) cudaCGGetIntrinsicHandle(.param .b32 scope) {
  .reg .b32 %low, %high;
  .reg .b64 %workspace;
  mov.u32 %high, %envreg1;
  mov.u32 %low, %envreg2;
  mov.b64 %workspace, {%low, %high};
  st.param.b64 [handle], %workspace;
  ret;
}

.weak .func (.param .b32 status) cudaCGSynchronize(.param .b64 handle, .param .b32 flags) {
  .reg .pred %p;
  .reg .b32 %x, %y, %z, %share, %before;
  .reg .b64 %workspace;
  barrier.sync 0;
  mov.u32 %x, %tid.x;
  mov.u32 %y, %tid.y;
  mov.u32 %z, %tid.z;
  or.b32 %x, %x, %y;
  or.b32 %x, %x, %z;
  setp.ne.u32 %p, %x, 0;
  @%p bra PASSED;
  mov.u32 %x, %nctaid.x;
  mov.u32 %y, %nctaid.y;
  mov.u32 %z, %nctaid.z;
  mul.lo.u32 %x, %x, %y;
  mul.lo.u32 %x, %x, %z;
  sub.u32 %share, 0x80000001, %x;
  mov.u32 %x, %ctaid.x;
  mov.u32 %y, %ctaid.y;
  mov.u32 %z, %ctaid.z;
  or.b32 %x, %x, %y;
  or.b32 %x, %x, %z;
  setp.eq.u32 %p, %x, 0;
  selp.u32 %share, %share, 1, %p;
  ld.param.b64 %workspace, [handle];
  atom.release.gpu.global.add.u32 %before, [%workspace+4], %share;
WAIT:
  ld.acquire.gpu.global.u32 %x, [%workspace+4];
  xor.b32 %x, %x, %before;
  setp.ge.s32 %p, %x, 0;
  @%p bra WAIT;
PASSED:
  barrier.sync 0;
  st.param.b32 [status], 0;
  ret;
}
)";

}  // namespace

void add_device_runtime(std::vector<toolchain::PtxText>& texts) {
  const bool is_wanted = std::ranges::any_of(texts, [](const toolchain::PtxText& unit) {
    return unit.text.find("cudaCGGetIntrinsicHandle") != std::string::npos;
  });
  if (is_wanted) texts.push_back({"lanewise(grid_barrier.ptx)", kGridBarrier, true});
}

}  // namespace lanewise::cuda
