// The whole-program compiler behind `lanewise mpi`. It is a program of its own so that `lanewise`
// needs no LLVM.
//
//   extract EXECUTABLE FRAMES   copies out the IR, if the program uses MPI
//   compile BUNDLE BITCODE      completes the bundle, and writes the predictor
//   cpu                         prints LLVM's name for this machine's core
#include <llvm/Bitcode/BitcodeWriter.h>
#include <llvm/IR/DebugInfo.h>
#include <llvm/IR/Verifier.h>
#include <llvm/Object/ObjectFile.h>

#include "mpi/compiler/core_costs.hpp"
#include "mpi/compiler/counting.hpp"
#include "mpi/compiler/library.hpp"
#include "mpi/compiler/whole_program.hpp"
#include "mpi/format/embedding.hpp"
#include "support/error.hpp"
#include "support/file.hpp"

namespace lanewise::mpi::compiler {
namespace {

void extract(const std::string& executable, const std::string& output) {
  auto file = llvm::object::ObjectFile::createObjectFile(executable);
  if (!file) throw InputError({executable}, llvm::toString(file.takeError()));
  const llvm::object::ObjectFile& object = *file->getBinary();
  std::string frames;
  for (const llvm::object::SectionRef& section : object.sections()) {
    if (llvm::cantFail(section.getName()) == llvm::StringRef(kIrSection))
      frames = llvm::cantFail(section.getContents()).str();
  }
  const bool uses_mpi =
      llvm::StringRef(frames).contains("MPI_Init") || llvm::StringRef(frames).contains("mpi_init");
  write_file_atomically(output, uses_mpi ? frames : "");
}

void add_notes(const std::vector<Note>& notes, Program& program) {
  for (const Note& note : notes) number_in(program.notes, note);
}

Plan plan_pruned(llvm::Module& module, Bundle& bundle) {
  simplify_for_pruning(module);
  if (!bundle.variant.trips.empty()) {
    const PointsTo points_to(module);
    const Control control(module, points_to);
    add_notes(impose_trips(module, find_dependences(module, points_to, control), control,
                           bundle.variant.trips),
              bundle.program);
  }
  const PointsTo points_to(module);
  const Control control(module, points_to);
  const Dependences graph = find_dependences(module, points_to, control);
  const Slice slice = find_slice(graph, control, bundle.variant.delivered_sites);
  add_notes(slice.notes, bundle.program);
  Plan plan = describe_program(module, points_to, bundle.costs, bundle.program);
  prune(module, graph, control, slice, plan, bundle.program);
  collapse_loops(module, plan);
  return plan;
}

void warn_of_unsupported_calls(const Program& program) {
  for (const CallSite& site : program.sites) {
    if (supported_mpi_call(site.call)) continue;
    llvm::errs() << format_diagnostic(
                        {site.place.file, site.place.line}, "warning",
                        site.call + " is not supported; a prediction that reaches it will stop")
                 << '\n';
  }
}

void compile(const std::string& bundle_path, const std::string& output) {
  std::optional<Bundle> bundle = bundle_from_bytes(read_file(bundle_path));
  if (!bundle) throw InternalError("the compiler's input is damaged");
  llvm::LLVMContext context;
  const std::unique_ptr<llvm::Module> module = link_program(bundle->ir, context);
  if (bundle->costs.empty()) bundle->costs = price_blocks(*module, bundle->cpu);
  bundle->program = {};
  clone_by_caller(*module);

  const bool pruned = bundle->variant.prune;
  const Plan plan =
      pruned ? plan_pruned(*module, *bundle)
             : describe_program(*module, PointsTo(*module), bundle->costs, bundle->program);
  warn_of_unsupported_calls(bundle->program);
  llvm::StripDebugInfo(*module);
  instrument(*module, plan, pruned, bundle->program);
  make_rank_local(*module, bundle->program, pruned);

  std::string text;
  llvm::raw_string_ostream stream(text);
  if (llvm::verifyModule(*module, &stream))
    throw InternalError("the predictor's IR is not valid: " + text);
  llvm::WriteBitcodeToFile(*module, stream);
  write_file_atomically(output, text);
  write_file_atomically(bundle_path, to_bytes(*bundle));
}

void run(const std::vector<std::string>& words) {
  if (words.size() == 3 && words[0] == "extract") return extract(words[1], words[2]);
  if (words.size() == 3 && words[0] == "compile") return compile(words[1], words[2]);
  if (words.size() != 1 || words[0] != "cpu")
    throw InputError({}, "this program is run by `lanewise mpi`");
  llvm::outs() << host_core();
}

}  // namespace
}  // namespace lanewise::mpi::compiler

int main(int argc, char** argv) {
  try {
    lanewise::mpi::compiler::run({argv + 1, argv + argc});
    return 0;
  } catch (const lanewise::InputError& error) {
    llvm::errs() << error.what() << '\n';
    return 2;
  } catch (const std::exception& error) {
    llvm::errs() << error.what() << '\n';
    return 1;
  }
}
