// A weak definition of every function of the driver API, as runtime/fallbacks.cpp explains.
#include "cuda/driver/fallbacks.hpp"

#define LANEWISE_ENTRY(name) \
  extern "C" __attribute__((weak)) int name() { return lanewise::cuda::refuse_driver_entry(#name); }
#include "driver_entry_points.def"
