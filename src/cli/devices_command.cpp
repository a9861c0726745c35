// `lanewise devices`: lists the GPUs that --gpu accepts.
#include "cli/subcommand.hpp"
#include "model/device_list.hpp"
#include "report/devices.hpp"
#include "report/document.hpp"
#include "support/console.hpp"
#include "support/output_path.hpp"

namespace lanewise::cli {
namespace {

struct DevicesOptions {
  std::vector<std::string> gpus;
  std::filesystem::path json;
};

int list_devices(const DevicesOptions& options) {
  claim_output(options.json);
  const std::vector<model::Device> devices =
      options.gpus.empty() ? model::known_devices() : model::find_devices(options.gpus);
  if (!is_standard_output(options.json)) {
    show_text(stdout, report::devices_text(devices, report::Terminal::of(stdout)));
  }
  if (!options.json.empty())
    report::write_document(options.json, report::devices_document(devices));
  return kSuccess;
}

}  // namespace

void add_devices_command(Subcommand& lanewise) {
  Subcommand& command = lanewise.subcommand("devices", "List the GPUs that --gpu accepts");
  auto& options = command.runs<DevicesOptions>(list_devices);
  command.option("--gpu", "NAME", options.gpus, "Show only these GPUs or device files")
      .comma_separated();
  command.option("--json", "FILE", options.json, "Write the list as JSON; - is standard output");
  command.example("lanewise devices");
  command.example("lanewise devices --gpu a100,my-gpu.toml");
}

}  // namespace lanewise::cli
