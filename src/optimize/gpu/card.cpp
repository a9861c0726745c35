#include "optimize/gpu/card.hpp"

#include <cuda.h>
#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "optimize/gpu/energy_meter.hpp"
#include "ptx/printer.hpp"
#include "support/align.hpp"
#include "toolchain/digest.hpp"

// cuda.h renames many functions by macro, so the name is expanded before it is quoted.
#define LANEWISE_QUOTE(name) #name
#define LANEWISE_DRIVER(driver, function) \
  (driver).bind<decltype(function)>(LANEWISE_QUOTE(function))

namespace lanewise::optimize {
namespace {

constexpr const char* kNoGpuFix =
    "run this on a machine with an NVIDIA GPU; `lanewise predict` needs none";
constexpr std::uint64_t kAlignment = 256;
constexpr double kBatchMicroseconds = 2000;  // of launches between two looks at the energy counter

class Driver {
 public:
  Driver() : library_("libcuda.so.1", "LANEWISE_LIBCUDA") {
    if (!library_.failure().empty())
      throw InputError({}, "there is no GPU to measure on: " + library_.failure(), kNoGpuFix);
    const CUresult status = library_.get<decltype(cuInit)>("cuInit")(0);
    if (status != CUDA_SUCCESS) {
      throw InputError({}, "there is no GPU to measure on: the driver says " + name_of(status),
                       kNoGpuFix);
    }
  }

  // The function, made to throw if it fails.
  template <class Function>
  auto bind(const char* name) const {
    return [this, name, function = library_.get<Function>(name)](auto... arguments) {
      const CUresult status = function(arguments...);
      if (status == CUDA_SUCCESS) return;
      throw InputError({}, fmt::format("the GPU's driver fails in {}: {}", name, name_of(status)),
                       "check --device, and that the program runs on this GPU as it was built");
    };
  }

 private:
  std::string name_of(CUresult status) const {
    const char* name = nullptr;
    library_.get<decltype(cuGetErrorName)>("cuGetErrorName")(status, &name);
    return name != nullptr ? name : std::to_string(status);
  }

  SharedLibrary library_;
};

// Gives back what has been taken from the driver, the latest first.
class Releases : public std::vector<std::function<void()>> {
 public:
  Releases() = default;
  Releases(const Releases&) = delete;
  Releases& operator=(const Releases&) = delete;
  ~Releases() {
    for (; !empty(); pop_back()) {
      try {
        back()();
      } catch (const InputError&) {
        break;  // after a fault every call fails, and the first error is on its way to the user
      }
    }
  }
};

// A launch with its module and memory on the card.
class LoadedLaunch {
 public:
  LoadedLaunch(const Driver& driver, const ptx::Module& module, const Reference& reference)
      : driver_(driver), launch_(reference.launch()), parameters_(launch_.parameters) {
    LANEWISE_DRIVER(driver, cuModuleLoadData)(&module_, ptx::print(module).c_str());
    releases_.emplace_back([this] { LANEWISE_DRIVER(driver_, cuModuleUnload)(module_); });
    LANEWISE_DRIVER(driver, cuModuleGetFunction)(&function_, module_, launch_.kernel.c_str());
    if (launch_.dynamic_shared_bytes != 0) {
      LANEWISE_DRIVER(driver, cuFuncSetAttribute)
      (function_, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, launch_.dynamic_shared_bytes);
    }
    for (const profile::CapturedRegion& region : launch_.regions)
      places_.push_back(place(module, region));
    for (std::size_t at = 0; at < places_.size(); ++at)
      upload(module, at, *reference.outcome().regions[at].bytes != *launch_.regions[at].bytes);
    move_pointers(launch_, launch_.parameter_pointers, places_, parameters_.data());

    const ptx::Function& kernel = module.functions[*find_function(module, launch_.kernel)];
    std::uint64_t offset = 0;
    for (const ptx::Operand& parameter : kernel.parameters) {
      const ptx::Variable& variable = kernel.variables[parameter.id];
      offset = align_up(offset, std::uint64_t{variable.alignment});
      arguments_.push_back(parameters_.data() + offset);
      offset += variable.size();
    }
  }

  bool needs_restoring() const { return !backups_.empty(); }

  void restore() const {
    for (const auto& [index, backup] : backups_) {
      LANEWISE_DRIVER(driver_, cuMemcpyDtoDAsync)
      (places_[index], backup, launch_.regions[index].place.size, nullptr);
    }
  }

  void launch() {
    const auto start = [&](const auto& call, auto... extra) {
      call(function_, launch_.grid.x, launch_.grid.y, launch_.grid.z, launch_.block.x,
           launch_.block.y, launch_.block.z, launch_.dynamic_shared_bytes, nullptr,
           arguments_.data(), extra...);
    };
    if (launch_.cooperative) return start(LANEWISE_DRIVER(driver_, cuLaunchCooperativeKernel));
    start(LANEWISE_DRIVER(driver_, cuLaunchKernel), nullptr);
  }

  CardOutput output(const Outcome& expected) const {
    constexpr std::size_t kWord = sizeof(std::uint32_t);
    CardOutput result;
    for (const auto& [index, backup] : backups_) {
      const std::vector<std::byte>& engines = *expected.regions[index].bytes;
      std::string bytes(engines.size(), 0);
      LANEWISE_DRIVER(driver_, cuMemcpyDtoH)(bytes.data(), places_[index], bytes.size());
      std::string wanted(reinterpret_cast<const char*>(engines.data()), engines.size());
      for (const profile::CapturedPointer& pointer : expected.regions[index].pointers) {
        std::memset(&bytes[pointer.offset], 0, sizeof(CUdeviceptr));
        std::memset(&wanted[pointer.offset], 0, sizeof(CUdeviceptr));
      }
      for (std::size_t at = 0; at < bytes.size(); at += kWord) {
        ++result.words;
        result.differing_words += bytes.compare(at, kWord, wanted, at, kWord) != 0 ? 1 : 0;
      }
      result.digest = toolchain::digest(result.digest + bytes);
    }
    return result;
  }

  CUevent new_event() {
    CUevent event = nullptr;
    LANEWISE_DRIVER(driver_, cuEventCreate)(&event, CU_EVENT_DEFAULT);
    releases_.emplace_back([this, event] { LANEWISE_DRIVER(driver_, cuEventDestroy)(event); });
    return event;
  }

 private:
  static const ptx::Variable* variable_of(const ptx::Module& module,
                                          const profile::CapturedRegion& region) {
    const auto found = std::ranges::find(module.variables, region.variable, &ptx::Variable::name);
    return found == module.variables.end() ? nullptr : &*found;
  }

  CUdeviceptr allocate(std::uint64_t bytes) {
    CUdeviceptr address = 0;
    LANEWISE_DRIVER(driver_, cuMemAlloc)(&address, std::max<std::uint64_t>(bytes, 1));
    releases_.emplace_back([this, address] { LANEWISE_DRIVER(driver_, cuMemFree)(address); });
    return address;
  }

  CUdeviceptr place(const ptx::Module& module, const profile::CapturedRegion& region) {
    if (variable_of(module, region) == nullptr) {
      const std::uint64_t skew = region.place.begin % kAlignment;
      return allocate(skew + region.place.size) + skew;
    }
    CUdeviceptr address = 0;
    LANEWISE_DRIVER(driver_, cuModuleGetGlobal)(&address, nullptr, module_,
                                                region.variable.c_str());
    return address;
  }

  void upload(const ptx::Module& module, std::size_t index, bool is_written) {
    const profile::CapturedRegion& region = launch_.regions[index];
    const ptx::Variable* variable = variable_of(module, region);
    const auto names_function = [](const ptx::Relocation& relocation) {
      return relocation.target.kind == ptx::Operand::Kind::function;
    };
    // Only the driver knows where it has put the functions.
    if (region.place.size == 0 ||
        (variable != nullptr && std::ranges::any_of(variable->relocations, names_function)))
      return;
    std::vector<std::byte> bytes = *region.bytes;
    move_pointers(launch_, region.pointers, places_, bytes.data());
    LANEWISE_DRIVER(driver_, cuMemcpyHtoD)(places_[index], bytes.data(), bytes.size());
    if (!is_written) return;
    backups_.emplace_back(index, allocate(bytes.size()));
    LANEWISE_DRIVER(driver_, cuMemcpyHtoD)(backups_.back().second, bytes.data(), bytes.size());
  }

  const Driver& driver_;
  const profile::CapturedLaunch& launch_;
  std::vector<std::byte> parameters_;
  std::vector<void*> arguments_;
  CUmodule module_ = nullptr;
  CUfunction function_ = nullptr;
  std::vector<std::uint64_t> places_;
  std::vector<std::pair<std::size_t, CUdeviceptr>> backups_;
  Releases releases_;
};

}  // namespace

struct Card::State {
  CardOptions options;
  Driver driver;
  CUcontext context = nullptr;
  std::string name;
  std::uint32_t architecture = 0;
  std::optional<EnergyMeter> meter;
  std::string why_no_energy;
  CUdeviceptr filler = 0;  // twice the size of L2
  std::size_t filler_bytes = 0;
  Releases releases;

  std::vector<double> times_of(LoadedLaunch& loaded) const {
    CUevent start = loaded.new_event();
    CUevent end = loaded.new_event();
    std::vector<double> times;
    for (unsigned run = 0; run < options.warm_ups + options.repeats; ++run) {
      loaded.restore();
      // The card is still filling when the launch is queued, so the host's latency is not timed.
      LANEWISE_DRIVER(driver, cuMemsetD8Async)(filler, 0, filler_bytes, nullptr);
      LANEWISE_DRIVER(driver, cuEventRecord)(start, nullptr);
      loaded.launch();
      LANEWISE_DRIVER(driver, cuEventRecord)(end, nullptr);
      LANEWISE_DRIVER(driver, cuEventSynchronize)(end);
      float milliseconds = 0;
      LANEWISE_DRIVER(driver, cuEventElapsedTime)(&milliseconds, start, end);
      if (run >= options.warm_ups) times.push_back(1e3 * milliseconds);
    }
    std::ranges::sort(times);
    return times;
  }

  // Of launches with their copies, less that of the copies alone.
  std::optional<double> energy_of(LoadedLaunch& loaded, double time_us) const {
    const auto batch = static_cast<unsigned>(1 + kBatchMicroseconds / std::max(time_us, 1.0));
    const auto energy = [&](bool launches) {
      const auto work = [&] {
        for (unsigned run = 0; run < batch; ++run) {
          loaded.restore();
          if (launches) loaded.launch();
        }
        LANEWISE_DRIVER(driver, cuStreamSynchronize)(nullptr);
      };
      return meter->measure(work, std::chrono::duration<double>(options.energy_seconds));
    };
    const std::optional<double> both = energy(true);
    const std::optional<double> copies = both && loaded.needs_restoring() ? energy(false) : 0.0;
    if (!both || !copies) return std::nullopt;
    return std::max(*both - *copies, 0.0) / batch;
  }
};

Card::Card(const CardOptions& options) : state_(std::make_unique<State>()) {
  if (options.repeats == 0) throw InputError({}, "--repeats is 0", "give 1 or more");
  state_->options = options;
  const Driver& driver = state_->driver;
  CUdevice device = 0;
  LANEWISE_DRIVER(driver, cuDeviceGet)(&device, options.device);
  LANEWISE_DRIVER(driver, cuDevicePrimaryCtxRetain)(&state_->context, device);
  state_->releases.emplace_back(
      [&driver, device] { LANEWISE_DRIVER(driver, cuDevicePrimaryCtxRelease)(device); });

  std::array<char, 256> text{};
  LANEWISE_DRIVER(driver, cuDeviceGetName)(text.data(), text.size(), device);
  state_->name = text.data();
  const auto attribute = [&](CUdevice_attribute which) {
    int value = 0;
    LANEWISE_DRIVER(driver, cuDeviceGetAttribute)(&value, which, device);
    return static_cast<std::uint32_t>(value);
  };
  state_->architecture = 10 * attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                         attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  state_->filler_bytes = std::size_t{2} * attribute(CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE);
  LANEWISE_DRIVER(driver, cuCtxSetCurrent)(state_->context);
  LANEWISE_DRIVER(driver, cuMemAlloc)(&state_->filler, state_->filler_bytes);
  state_->releases.emplace_back(
      [&driver, filler = state_->filler] { LANEWISE_DRIVER(driver, cuMemFree)(filler); });
  LANEWISE_DRIVER(driver, cuDeviceGetPCIBusId)(text.data(), text.size(), device);
  state_->why_no_energy = state_->meter.emplace(text.data()).failure();
}

Card::~Card() = default;

const std::string& Card::name() const { return state_->name; }
std::uint32_t Card::architecture() const { return state_->architecture; }
const std::string& Card::why_no_energy() const { return state_->why_no_energy; }

Reading Card::measure(const ptx::Module& module, const Reference& reference) {
  LANEWISE_DRIVER(state_->driver, cuCtxSetCurrent)(state_->context);
  LoadedLaunch loaded(state_->driver, module, reference);
  const std::vector<double> times = state_->times_of(loaded);
  Reading reading{times[times.size() / 2], times.front(), times.back()};
  reading.output = loaded.output(reference.outcome());
  if (!state_->why_no_energy.empty()) return reading;
  reading.energy_uj = state_->energy_of(loaded, reading.time_us);
  if (!reading.energy_uj) state_->why_no_energy = "the GPU's energy counter stands still";
  return reading;
}

}  // namespace lanewise::optimize
