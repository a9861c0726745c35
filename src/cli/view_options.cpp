#include "cli/view_options.hpp"

#include "cli/model_options.hpp"
#include "model/device_file.hpp"
#include "report/html/profile_page.hpp"
#include "support/console.hpp"

namespace lanewise::cli {
namespace {

// Each kernel costs a run of ptxas and nvdisasm for each architecture.
constexpr std::size_t kComparedByDefault = 6;

std::vector<model::Device> default_devices(const profile::RunInfo& run) {
  std::vector<model::Device> devices{model::find_device(run.gpu)};
  for (const model::Device& device : model::known_devices()) {
    if (device.name != devices.front().name) devices.push_back(device);
  }
  return devices;
}

}  // namespace

void add_view_options(Subcommand& command, ViewOptions& options) {
  command.option("--json", "FILE", options.json,
                 "Write every figure as JSON; - is standard output");
  command.option("--html", "FILE", options.html, "Write a page for a browser, with predictions");
  command.option("--top", "N", options.view.top, "How many wasteful lines to explain (default 5)");
  command.flag("--lines", options.view.all_lines, "List every kernel and every line");
}

void write_profile_page(const std::filesystem::path& path, const profile::Profile& profile,
                        const findings::Assessment& assessment, const std::string& gpus) {
  const auto devices = gpus.empty() ? default_devices(profile.run) : devices_of(gpus);
  for (const model::Device& device : devices) model::check_rates(device);
  const findings::Forecast forecast = findings::forecast(
      profile, devices, gpus.empty() ? kComparedByDefault : profile.kernels.size());
  for (const std::string& cause : report::write_profile_page(path, profile, assessment, forecast))
    show(stderr, "The page is incomplete: {}\n", cause);
}

}  // namespace lanewise::cli
