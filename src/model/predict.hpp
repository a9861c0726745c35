// Predicts a kernel's time and energy from its machine code and its counts. docs/predict.md
// describes the model and its measured errors. All functions may be called from several threads.
#pragma once

#include <cstdint>
#include <optional>

#include "model/device.hpp"
#include "model/prediction.hpp"
#include "profile/profile.hpp"

namespace lanewise::model {

struct Options {
  Method method = Method::full;
  std::optional<double> clock_mhz;  // of the SMs; otherwise the card's usual one under load
  bool warm_cache = false;          // L2 still holds what fits of the last launch's data
  bool explain = false;             // fill in Prediction::instructions and what_if
};

// `kernel` has counts of `module`, from profile::measure or a profile. To cap the registers, set
// Function::max_registers. Throws InputError if ptxas refuses the kernel for this GPU, or a launch
// does not fit it.
Prediction predict(const Device& device, const ptx::Module& module,
                   const profile::KernelProfile& kernel, const Options& options = {});

// The same for a kernel that is compiled already (demand.hpp), to price it many times.
struct Subject;
Prediction predict(const Subject& subject, const Options& options = {});

// The same where nothing has run, from static block frequencies and the divergence analysis, for a
// launch that fills the GPU. Its figures serve only to compare versions of one kernel.
Prediction estimate(const Device& device, const ptx::Module& module, ptx::FunctionId kernel);

}  // namespace lanewise::model
