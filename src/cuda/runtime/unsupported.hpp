// What every entry point without a definition of its own does.
#pragma once

namespace lanewise::cuda {

// Reports the entry point by name, and returns cudaErrorNotSupported.
int refuse_entry(const char* name);

}  // namespace lanewise::cuda
