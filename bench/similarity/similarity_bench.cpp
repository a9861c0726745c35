// How well and how fast kernels are compared. docs/similar.md gives the commands and the figures.
//
//   similarity_bench retrieval [--misses] FILE[:N]...
//   similarity_bench speed FILE[:N]...
//   similarity_bench growth [INSTRUCTIONS]
//
// Each file holds SASS for sm_75 and sm_90. With :N, a sample of N of its kernels is read.
#include <fmt/core.h>
#include <sys/resource.h>

#include <algorithm>
#include <chrono>
#include <map>
#include <set>

#include "growth.hpp"
#include "jobs/parallel.hpp"
#include "similarity/comparison.hpp"
#include "similarity/hash.hpp"
#include "support/demangle.hpp"
#include "support/file.hpp"
#include "toolchain/container.hpp"
#include "toolchain/elf.hpp"
#include "toolchain/mapped_file.hpp"

namespace lanewise::similarity {
namespace {

constexpr std::uint32_t kOld = 75;
constexpr std::uint32_t kNew = 90;

// Builds of one kernel. Its name serves only to know the right answer.
struct Twins {
  std::vector<Kernel> old_builds;
  std::vector<Kernel> new_builds;
};

// Whole units, taken in an order that a hash fixes, until there are enough kernels. This keeps the
// instantiations of one template together, as a user meets them, and those are the hard cases. No
// unit gives more than a quarter of the sample.
std::set<std::string> sample_names(const std::string& file, std::size_t count) {
  const toolchain::MappedFile mapped(file);
  const std::vector<toolchain::Unit> units = toolchain::find_units(mapped.bytes(), file);
  std::map<std::uint64_t, const toolchain::Image*> shuffled;
  for (std::size_t index = 0; index < units.size(); ++index) {
    const auto* image = choose_image(units[index].fatbin, toolchain::Image::Kind::cubin, kOld);
    if (image != nullptr && image->architecture == kOld) shuffled[hash(index)] = image;
  }
  std::set<std::string> names;
  for (const auto& [order, image] : shuffled) {
    const std::size_t limit = std::min(count, names.size() + (count + 3) / 4);
    const std::string cubin = toolchain::unpack(*image, file);
    for (const toolchain::ElfSymbol& symbol : toolchain::ElfFile(cubin, file).symbols()) {
      if (symbol.is_kernel && names.size() < limit) names.emplace(symbol.name);
    }
    if (names.size() == count) break;
  }
  return names;
}

void read_twins(const std::string& argument, Twins& twins) {
  const std::size_t colon = argument.rfind(':');
  const std::filesystem::path file = argument.substr(0, colon);
  CorpusOptions options{.architectures = {kOld, kNew}, .keep_bodies = false};
  if (colon != std::string::npos) {
    options.wanted = [names = sample_names(file, std::stoul(argument.substr(colon + 1)))](
                         const std::string& name) { return names.contains(name); };
  }
  Corpus corpus = read_corpus({&file, 1}, options);
  for (const InputError& error : corpus.skipped) fmt::print(stderr, "skipped {}\n", error.what());
  std::map<std::string, std::vector<Kernel*>> by_name;
  for (Kernel& kernel : corpus.kernels) by_name[kernel.identity.name].push_back(&kernel);
  for (const auto& [name, builds] : by_name) {
    if (builds.size() != 2 || builds[0]->identity.architecture == builds[1]->identity.architecture)
      continue;
    twins.old_builds.push_back(std::move(*builds[0]));
    twins.new_builds.push_back(std::move(*builds[1]));
  }
}

// A hash of every kernel's machine code, by file and name, for one architecture.
class CodeHashes {
 public:
  std::uint64_t of(const Identity& kernel) {
    if (read_.emplace(kernel.file, kernel.architecture).second)
      read(kernel.file, kernel.architecture);
    return hashes_.at({kernel.file, kernel.architecture, kernel.name});
  }

 private:
  void read(const std::string& file, std::uint32_t architecture) {
    const toolchain::MappedFile mapped(file);
    for (const toolchain::Unit& unit : toolchain::find_units(mapped.bytes(), file)) {
      const auto* image = choose_image(unit.fatbin, toolchain::Image::Kind::cubin, architecture);
      if (image == nullptr || image->architecture != architecture) continue;
      const std::string cubin = toolchain::unpack(*image, file);
      const toolchain::ElfFile elf(cubin, file);
      for (const toolchain::ElfSymbol& symbol : elf.symbols()) {
        if (!symbol.is_kernel) continue;
        hashes_[{file, architecture, std::string(symbol.name)}] =
            hash_text(elf.contents(elf.sections().at(symbol.section)).view());
      }
    }
  }

  std::set<std::pair<std::string, std::uint32_t>> read_;
  std::map<std::tuple<std::string, std::uint32_t, std::string>, std::uint64_t> hashes_;
};

// Kernels whose machine code is the same, byte for byte, are one kernel under two names.
Twins distinct(Twins all) {
  CodeHashes hashes;
  std::set<std::uint64_t> seen;
  Twins kept;
  for (std::size_t index = 0; index < all.old_builds.size(); ++index) {
    const bool old_is_new = seen.insert(hashes.of(all.old_builds[index].identity)).second;
    const bool new_is_new = seen.insert(hashes.of(all.new_builds[index].identity)).second;
    if (!old_is_new || !new_is_new) continue;
    kept.old_builds.push_back(std::move(all.old_builds[index]));
    kept.new_builds.push_back(std::move(all.new_builds[index]));
  }
  return kept;
}

struct Outcome {
  std::size_t rank = 1;  // of the right answer; a tie counts against it
  std::size_t best = 0;  // the nearest wrong answer
  double right_distance = 0;
  double best_distance = 0;
};

template <typename Distance>
Outcome retrieve(std::size_t right, std::size_t count, const Distance& distance_to) {
  Outcome outcome{1, right, distance_to(right)};
  for (std::size_t other = 0; other < count; ++other) {
    if (other == right) continue;
    const double distance = distance_to(other);
    outcome.rank += distance <= outcome.right_distance ? 1 : 0;
    if (outcome.best != right && distance >= outcome.best_distance) continue;
    outcome.best = other;
    outcome.best_distance = distance;
  }
  return outcome;
}

void print_row(const std::string& name, const std::vector<Outcome>& outcomes) {
  const auto within = [&](std::size_t rank) {
    return std::ranges::count_if(outcomes, [&](const Outcome& each) { return each.rank <= rank; });
  };
  fmt::print("{:<44} {:>4} of {:>4} {:>6.1f}% {:>8.1f}%\n", name, within(1), outcomes.size(),
             100.0 * within(1) / outcomes.size(), 100.0 * within(5) / outcomes.size());
  std::fflush(stdout);
}

std::vector<Outcome> retrieve_all(const Twins& twins, Measure measure) {
  std::vector<Outcome> outcomes(twins.old_builds.size());
  jobs::for_each_index(outcomes.size(), 0, [&](std::size_t kernel) {
    const Query query(measure, twins.old_builds[kernel].signature);
    outcomes[kernel] = retrieve(kernel, outcomes.size(), [&](std::size_t other) {
      return query.distance_to(twins.new_builds[other].signature);
    });
  });
  return outcomes;
}

void print_ablations(const Twins& twins) {
  for (std::size_t family = 0; family < kFamilies; ++family) {
    std::vector<Outcome> outcomes(twins.old_builds.size());
    jobs::for_each_index(outcomes.size(), 0, [&](std::size_t kernel) {
      const FeatureProbe probe(twins.old_builds[kernel].signature.features);
      outcomes[kernel] = retrieve(kernel, outcomes.size(), [&](std::size_t other) {
        FamilyDistances distances = probe.distances(twins.new_builds[other].signature.features);
        distances[family] = 0;
        return dataflow_distance(distances);
      });
    });
    print_row(fmt::format("  without {}", name_of(static_cast<Family>(family))), outcomes);
  }
}

void retrieval(const Twins& twins, bool show_misses) {
  fmt::print("{:<44} {:>20} {:>9}\n", "measure", "first", "in top 5");
  const std::vector<Outcome> outcomes = retrieve_all(twins, Measure::dataflow);
  print_row("dataflow", outcomes);
  std::map<std::string, std::vector<Outcome>> by_file;
  for (std::size_t kernel = 0; kernel < outcomes.size(); ++kernel) {
    const Outcome& outcome = outcomes[kernel];
    const Identity& identity = twins.old_builds[kernel].identity;
    by_file[std::filesystem::path(identity.file).filename()].push_back(outcome);
    if (!show_misses || outcome.rank == 1) continue;
    fmt::print("miss, rank {}\n  {:.4f} {}\n  {:.4f} {}\n", outcome.rank, outcome.right_distance,
               demangle(identity.name), outcome.best_distance,
               demangle(twins.new_builds[outcome.best].identity.name));
  }
  for (const auto& [file, own] : by_file) print_row("  " + file, own);
  print_ablations(twins);
  if (show_misses) return;
  for (const std::string_view name : std::span(kMeasureNames).subspan(1)) {
    print_row(std::string(name), retrieve_all(twins, find_measure(name)));
  }
}

template <typename Work>
double seconds_of(const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

// The kernels at hand, repeated if they are too few. Nothing takes advantage of the repeats.
Corpus corpus_of(const Twins& twins, std::size_t count) {
  Corpus corpus;
  for (std::size_t index = 0; index < count; ++index) {
    const std::size_t kernel = hash(index / 2) % twins.old_builds.size();
    corpus.kernels.push_back((index % 2 == 0 ? twins.old_builds : twins.new_builds)[kernel]);
  }
  return corpus;
}

void speed(const Twins& twins) {
  for (const std::string_view name : kMeasureNames) {
    const Measure measure = find_measure(name);
    Corpus corpus = corpus_of(twins, measure == Measure::isorank ? 100 : 1000);
    const std::size_t count = corpus.kernels.size();
    fmt::print("{:<10} all pairs of {:>4}, and their clusters: {:.2f} s\n", name, count,
               seconds_of([&] { compare(std::move(corpus), {measure}); }));
  }

  const TemporaryDirectory directory;
  const std::filesystem::path path = directory.path() / "index";
  write_index(path, corpus_of(twins, 10'000).kernels);
  std::vector<double> times;
  for (const Kernel& kernel : corpus_of(twins, 101).kernels) {
    times.push_back(
        seconds_of([&] { Index(path).nearest(kernel.signature, Measure::dataflow, 5); }));
  }
  std::ranges::sort(times);
  fmt::print(
      "opening an index of 10,000 ({} MB) and one query: median {:.0f} ms, slowest of {} {:.0f} "
      "ms\n",
      file_size(path) / 1'000'000, 1e3 * times[times.size() / 2], times.size(), 1e3 * times.back());
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  fmt::print("peak memory of this whole run: {} MB\n", usage.ru_maxrss / 1000);
}

int run(std::vector<std::string> arguments) {
  if (!arguments.empty() && arguments[0] == "growth") {
    return measure_growth(arguments.size() > 1 ? std::stoul(arguments[1]) : 20'000);
  }
  const bool show_misses = std::erase(arguments, "--misses") > 0;
  if (arguments.size() < 2 || (arguments[0] != "retrieval" && arguments[0] != "speed")) {
    throw InputError({},
                     "usage: similarity_bench (retrieval [--misses] | speed) FILE[:N]... | growth "
                     "[INSTRUCTIONS]");
  }
  Twins all;
  for (const std::string& file : std::span(arguments).subspan(1)) read_twins(file, all);
  const std::size_t named = all.old_builds.size();
  const Twins twins = distinct(std::move(all));
  if (twins.old_builds.empty())
    throw InputError({}, "no kernel has both an sm_75 and an sm_90 build");
  double instructions = 0;
  for (const Kernel& kernel : twins.old_builds) instructions += kernel.identity.instructions;
  fmt::print("{} kernels, {} of them distinct, with a mean of {:.0f} instructions\n", named,
             twins.old_builds.size(), instructions / twins.old_builds.size());
  arguments[0] == "speed" ? speed(twins) : retrieval(twins, show_misses);
  return 0;
}

}  // namespace
}  // namespace lanewise::similarity

int main(int count, char** words) {
  try {
    return lanewise::similarity::run({words + 1, words + count});
  } catch (const lanewise::InputError& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 2;
  }
}
