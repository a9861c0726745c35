#include <fmt/core.h>

#include <algorithm>

#include "cli/subcommand.hpp"
#include "mpi/host/calibration.hpp"
#include "mpi/host/wrapper.hpp"
#include "report/document.hpp"
#include "report/html/page.hpp"
#include "report/scaling.hpp"
#include "support/console.hpp"
#include "support/error.hpp"
#include "support/file.hpp"
#include "support/output_path.hpp"
#include "support/path.hpp"
#include "support/text.hpp"

namespace lanewise::cli {
namespace {

constexpr std::uint32_t kMostRanks = 1 << 17;

struct MpiPredictOptions {
  std::string machine;
  std::string network;
  std::vector<std::uint32_t> ranks;
  std::optional<std::uint32_t> ranks_per_node;
  std::vector<std::string> trips;
  bool no_prune = false;
  bool weak = false;
  bool show_output = false;
  std::filesystem::path input, json, html, svg;
  std::vector<std::string> command;
};

struct CalibrateOptions {
  std::filesystem::path output;
  mpi::CalibrationRequest request;
};

template <class T>
bool parse_positive(std::string_view text, T& value) {
  return parse_number(text, value) && value > 0;
}

mpi::GivenTrips parse_trips(std::string_view text) {
  const std::size_t equals = text.rfind('=');
  const std::size_t colon = text.rfind(':', equals);
  if (equals != std::string::npos && colon != std::string::npos && colon > 0) {
    mpi::GivenTrips given{normal_path(text.substr(0, colon))};
    const std::string_view count = text.substr(equals + 1);
    if (parse_positive(text.substr(colon + 1, equals - colon - 1), given.line) &&
        (count == "max" || parse_positive(count, given.trips.emplace())))
      return given;
  }
  throw InputError({}, fmt::format("--trips: cannot read '{}'", text),
                   "write FILE:LINE=N with N above 0, or FILE:LINE=max");
}

mpi::PredictionRequest make_request(const MpiPredictOptions& options) {
  if (options.command.empty())
    throw InputError({}, "no predictor is named", "end the command with: -- ./predictor ARGS");
  if (options.no_prune && !options.trips.empty())
    throw InputError({}, "--trips has no meaning with --no-prune, which runs every loop in full");
  mpi::PredictionRequest request{.machine = mpi::load_machine(options.machine),
                                 .ranks = options.ranks,
                                 .command = options.command,
                                 .input = options.input,
                                 .weak = options.weak};
  if (!options.network.empty())
    request.machine.between_nodes = mpi::load_machine(options.network).between_nodes;
  if (!options.input.empty()) read_file(options.input);

  std::ranges::sort(request.ranks);
  request.ranks.erase(std::ranges::unique(request.ranks).begin(), request.ranks.end());
  if (request.ranks.empty() || request.ranks.front() == 0 || request.ranks.back() > kMostRanks) {
    throw InputError(
        {}, fmt::format("--ranks: each count must be from 1 to {}", with_commas(kMostRanks)));
  }
  const std::uint32_t cores = request.machine.cores_per_node;
  request.ranks_per_node = options.ranks_per_node.value_or(cores);
  if (request.ranks_per_node == 0 || request.ranks_per_node > cores) {
    throw InputError(
        {},
        fmt::format("--ranks-per-node must be from 1 to the machine's {}", counted(cores, "core")),
        "for larger nodes, raise cores_per_node in the machine file");
  }
  request.variant.prune = !options.no_prune;
  for (const std::string& trips : options.trips)
    request.variant.trips.push_back(parse_trips(trips));
  return request;
}

int predict(const MpiPredictOptions& options) {
  const mpi::PredictionRequest request = make_request(options);
  note_input(options.command.front());
  for (const std::string& word : options.command) note_input(word.substr(word.find('=') + 1));
  for (const auto& output : {options.json, options.html, options.svg}) claim_output(output);
  mpi::Prediction prediction;
  watch_outputs([&] { prediction = mpi::predict(request); });

  for (const mpi::Run& run : prediction.runs) {
    if (options.show_output) std::fwrite(run.output.data(), 1, run.output.size(), stdout);
  }
  show_text(stdout, report::scaling_text(request, prediction, report::Terminal::of(stdout)));
  std::fflush(stdout);
  const Json document = report::scaling_document(request, prediction);
  if (!options.json.empty()) report::write_document(options.json, document);
  const std::string plot = prediction.runs.empty() ? "" : report::scaling_plot(request, prediction);
  if (!options.html.empty())
    report::write_page(options.html, "mpi", document, std::vector<Json>{plot});
  if (!options.svg.empty() && !plot.empty()) write_output(options.svg, plot);
  const bool only_rejections = std::ranges::all_of(
      prediction.failures,
      [](const mpi::FailedRun& run) { return run.kind == mpi::Failure::Kind::rejected; });
  return only_rejections && !prediction.runs.empty() ? kSuccess : kFailure;
}

int calibrate(CalibrateOptions& options) {
  claim_output(options.output, Format::toml);
  if (!options.request.hosts.empty() && split(options.request.hosts, ',').size() != 2)
    throw InputError({}, "--hosts takes two names: A,B");
  options.request.on_step = [](std::string_view step) { show(stderr, "measuring {}\n", step); };
  const mpi::Machine machine = mpi::calibrate(options.request);
  write_output(options.output, mpi::to_toml(machine));
  show(stderr, "{}: {} at {:.2f} GHz; between nodes: {}\n", options.output.string(), machine.name,
       machine.core.clock_ghz, machine.between_nodes.description);
  return kSuccess;
}

void add_wrapper(Subcommand& group, const std::string& name, mpi::Language language,
                 const std::string& language_name, const std::string& variable) {
  Subcommand& command = group.subcommand(
      name, fmt::format("Compile {}; linking an MPI program makes its predictor", language_name));
  command.verbatim = &command.runs<std::vector<std::string>>(
      [language](const auto& words) { return mpi::run_wrapper(language, words); });
  command.example(fmt::format("make {}=\"lanewise mpi {}\"", variable, name));
}

void add_calibrate(Subcommand& group) {
  Subcommand& command =
      group.subcommand("calibrate", "Measure this machine, and write its machine file");
  auto& options = command.runs<CalibrateOptions>(calibrate);
  command.option("-o,--output", "FILE", options.output, "The machine file to write").required();
  command.option("--ranks", "N", options.request.ranks,
                 "Ranks that fill this node (default: one a core)");
  command.option("--hosts", "A,B", options.request.hosts,
                 "Two nodes to measure the network between (default: loopback TCP)");
  command.flag("--quick", options.request.quick, "Take rough figures, in a few seconds");
  command.example("lanewise mpi calibrate -o machine.toml");
}

void add_predict(Subcommand& group) {
  Subcommand& command = group.subcommand("predict", "Predict a program's time and scaling");
  auto& options = command.runs<MpiPredictOptions>(predict);
  command
      .option("--machine", "FILE", options.machine, "A machine file, or `infiniband` or `ethernet`")
      .required();
  command.option("--ranks", "N,N", options.ranks, "The rank counts").comma_separated().required();
  command.option("--network", "FILE", options.network,
                 "Take the network between nodes from this machine instead");
  command.option("--ranks-per-node", "N", options.ranks_per_node, "Default: one a core");
  command.flag("--weak", options.weak, "The problem grows with the ranks");
  command.option("--trips", "FILE:LINE=N", options.trips,
                 "The iterations of a loop that ends on computed data, or `max`");
  command.flag("--no-prune", options.no_prune, "Run all of the computation, for exact counts");
  command.option("--input", "FILE", options.input, "The program's standard input");
  command.flag("--show-output", options.show_output,
               "Show what the program prints (its results need --no-prune)");
  command.option("--json", "FILE", options.json, "Write the prediction as JSON");
  command.option("--html", "FILE", options.html, "Write a page for a browser");
  command.option("--svg", "FILE", options.svg, "Plot the scaling");
  command.after_dashes = &options.command;
  command.example(
      "lanewise mpi predict --machine machine.toml --ranks 2,64,1024 -- ./predictor ARGS");
}

}  // namespace

void add_mpi_command(Subcommand& lanewise) {
  Subcommand& group =
      lanewise.subcommand("mpi", "Predict how an MPI program scales, from one machine");
  group.example("make CC=\"lanewise mpi cc\"");
  group.example("lanewise mpi predict --machine infiniband --ranks 2,64,1024 -- ./app ARGS");
  add_wrapper(group, "cc", mpi::Language::c, "C", "CC");
  add_wrapper(group, "c++", mpi::Language::cxx, "C++", "CXX");
  add_wrapper(group, "fort", mpi::Language::fortran, "Fortran", "FC");
  add_calibrate(group);
  add_predict(group);
}

}  // namespace lanewise::cli
