#include "optimize/judge.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "analysis/contraction.hpp"
#include "analysis/holds.hpp"
#include "model/predict.hpp"
#include "optimize/machine_contraction.hpp"
#include "profile/measure.hpp"
#include "ptx/extract.hpp"
#include "ptx/parser.hpp"
#include "ptx/printer.hpp"
#include "sass/compile.hpp"

namespace lanewise::optimize {

Judge::Judge(const model::Device& device, const ptx::Module& module, ptx::FunctionId kernel,
             std::vector<profile::CapturedLaunch> launches, std::uint64_t launch_count)
    : device_(device),
      module_(std::make_shared<ptx::Module>(ptx::extract(module, kernel))),
      kernel_(*find_function(*module_, module.functions[kernel].name)) {
  std::ranges::stable_sort(launches, {}, &profile::CapturedLaunch::ordinal);
  for (std::size_t at = 0; at < launches.size(); ++at) {
    const std::uint64_t ordinal = launches[at].ordinal;
    const std::uint64_t next = at + 1 < launches.size() ? launches[at + 1].ordinal : launch_count;
    Reference reference(module_, std::move(launches[at]));
    if (reference.outcome().fault) {
      replay_fault_ = reference.check(module_).reason;
      continue;
    }
    references_.push_back(std::move(reference));
    weights_.push_back(std::max(next, ordinal + 1) - ordinal);
  }
}

std::shared_ptr<const ptx::Module> Judge::module_with(const ptx::Function& version) const {
  auto module = std::make_shared<ptx::Module>(*module_);
  module->functions[kernel_] = version;
  return module;
}

ptx::Costs Judge::costs() const {
  const model::Rates& rates = device_.rates;
  const double issued = device_.partitions_per_sm * model::kWarpSize;  // lanes a cycle
  const auto slots = [&](double lanes) { return lanes > 0 ? std::max(issued / lanes, 1.0) : 1; };
  return {.integer = slots(rates.integer),
          .f32 = slots(rates.fp32),
          .f64 = slots(rates.fp64),
          .special_function = slots(rates.special),
          .conversion = slots(rates.special),
          .shared_access = slots(rates.load_store),
          .global_access = 2 * slots(rates.load_store)};
}

model::Prediction Judge::price(const ptx::Function& version) const {
  const std::shared_ptr<const ptx::Module> module = module_with(version);
  if (references_.empty()) return model::estimate(device_, *module, kernel_);
  std::vector<model::Prediction> launches;
  for (const Reference& reference : references_) {
    Replay replay(module, reference.launch());
    replay.launch().timeout = reference.patience();
    const profile::Measurement measured =
        profile::measure(replay.kernel(), replay.launch(), profile::Output::unread);
    if (measured.result.fault) throw RewriteFault(measured.result.fault->cause);
    launches.push_back(model::predict(device_, *module, measured.kernel));
  }
  // The launch that weighs most says what bounds the kernel.
  std::size_t heaviest = 0;
  for (std::size_t at = 0; at < launches.size(); ++at) {
    if (weights_[at] * launches[at].time_us > weights_[heaviest] * launches[heaviest].time_us)
      heaviest = at;
  }
  model::Prediction sum = launches[heaviest];
  sum.launches = 1;
  for (std::size_t at = 0; at < launches.size(); ++at) {
    const double weight = weights_[at] - (at == heaviest ? 1 : 0);
    for (const auto figure : model::kSummedFigures) sum.*figure += weight * (launches[at].*figure);
    sum.launches += static_cast<std::uint64_t>(weight);
  }
  return sum;
}

std::optional<model::Prediction> Judge::price_if_it_fits(const ptx::Function& version,
                                                         const model::Prediction& original) const {
  const std::optional<ptx::Extent> bound =
      version.required_threads ? version.required_threads : version.max_threads;
  const std::uint32_t most =
      bound ? (*bound)[0] * (*bound)[1] * (*bound)[2] : device_.max_threads_per_block;
  const auto fits = [&](std::uint32_t threads, std::uint32_t registers) {
    return occupancy(device_, {threads, registers}).blocks_per_sm > 0;
  };
  const std::uint32_t registers =
      sass::resources_of(*module_with(version), kernel_, device_.architecture).registers;
  for (std::uint32_t threads = model::kWarpSize; threads < most + model::kWarpSize;
       threads += model::kWarpSize) {
    if (fits(threads, original.registers) && !fits(threads, registers)) return std::nullopt;
  }
  return price(version);
}

std::uint64_t Judge::code_hash(const ptx::Function& version) const {
  return sass::resources_of(*module_with(version), kernel_, device_.architecture).code_hash;
}

std::string Judge::find_change_of_rounding(const ptx::Function& pinned) const {
  if (!analysis::holds(*module_, analysis::is_product) ||
      !analysis::holds(*module_, analysis::is_sum) || code_hash(pinned) == code_hash(original()))
    return "";
  const Contractions before(*module_, kernel_, device_.architecture);
  constexpr const char* kKept = "in a way that a rewrite could not keep";
  if (const std::vector<ptx::Place> sums = before.departures(); !sums.empty()) {
    const Location where = source_locations(*module_, module_->functions[sums[0].function],
                                            instruction_at(*module_, sums[0]))
                               .back();
    return fmt::format("ptxas rounds the sum at {} {}", to_string(where), kKept);
  }
  const auto module = module_with(pinned);
  if (before.adds_like({*module, kernel_, device_.architecture})) return "";
  return fmt::format("ptxas contracts multiplies and adds {}", kKept);
}

bool Judge::rounds_alike(const ptx::Function& version) const {
  if (!analysis::holds(version, analysis::is_sum)) return true;
  const auto module = module_with(version);
  return Contractions(*module_, kernel_, device_.architecture)
      .agrees_with({*module, kernel_, device_.architecture});
}

Check Judge::check(const ptx::Function& version) const {
  if (references_.empty() && !replay_fault_.empty()) return {Verdict::unverified, replay_fault_};
  return check_all(references_, std::make_shared<ptx::Module>(
                                    ptx::parse(ptx::print(*module_with(version)), "the rewrite")));
}

void put_back(const Judge& judge, ptx::Function version, ptx::Module& whole) {
  const ptx::Module& part = judge.module();
  const auto function_of = [&](ptx::FunctionId id) {
    return *find_function(whole, part.functions[id].name);
  };
  for (ptx::Prototype& prototype : version.prototypes)
    std::ranges::transform(prototype.targets, prototype.targets.begin(), function_of);
  ptx::Module alone;
  alone.functions.push_back(std::move(version));
  for_each_operand(alone, [&](ptx::Operand& operand) {
    if (operand.kind == ptx::Operand::Kind::function) operand.id = function_of(operand.id);
    if (operand.kind == ptx::Operand::Kind::module_variable) {
      operand.id = std::ranges::find(whole.variables, part.variables[operand.id].name,
                                     &ptx::Variable::name) -
                   whole.variables.begin();
    }
  });
  whole.functions[function_of(judge.kernel())] = std::move(alone.functions[0]);
}

}  // namespace lanewise::optimize
