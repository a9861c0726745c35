// A weak definition of every function that NVIDIA's library exports, which the linker drops where
// there is a real one. Their true signatures are unknown here, and do not matter: no argument is
// read. So this file includes no header of CUDA's.
#include "cuda/runtime/unsupported.hpp"

#define LANEWISE_ENTRY(name) \
  extern "C" __attribute__((weak)) int name() { return lanewise::cuda::refuse_entry(#name); }
#include "entry_points.def"
