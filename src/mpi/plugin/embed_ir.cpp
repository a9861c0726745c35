// The pass plug-in for clang and flang. It stores each file's IR in its object file after the last
// optimisation, so that what is later counted and priced is the code that would really run.
#include <llvm/Bitcode/BitcodeWriter.h>
#include <llvm/IR/Constants.h>
#include <llvm/IR/Module.h>
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Passes/PassPlugin.h>
#include <llvm/Transforms/Utils/ModuleUtils.h>

#include "mpi/format/embedding.hpp"

namespace lanewise::mpi {
namespace {

// The vectoriser's overlap checks are later recognised by the names of their blocks.
struct KeepNames : llvm::PassInfoMixin<KeepNames> {
  static llvm::PreservedAnalyses run(llvm::Module& module, llvm::ModuleAnalysisManager&) {
    module.getContext().setDiscardValueNames(false);
    return llvm::PreservedAnalyses::all();
  }
  static bool isRequired() { return true; }
};

struct EmbedIr : llvm::PassInfoMixin<EmbedIr> {
  static llvm::PreservedAnalyses run(llvm::Module& module, llvm::ModuleAnalysisManager&) {
    std::string bitcode;
    llvm::raw_string_ostream stream(bitcode);
    llvm::WriteBitcodeToFile(module, stream);

    const std::uint64_t length = bitcode.size();
    std::string frame(kIrMark);
    frame.append(reinterpret_cast<const char*>(&length), sizeof length).append(bitcode);

    auto* bytes = llvm::ConstantDataArray::getString(module.getContext(), frame, false);
    auto* global = new llvm::GlobalVariable(
        module, bytes->getType(), true, llvm::GlobalValue::PrivateLinkage, bytes, "lanewise.ir");
    global->setSection(kIrSection);
    global->setAlignment(llvm::Align(1));
    llvm::appendToUsed(module, {global});
    return llvm::PreservedAnalyses::none();
  }
  static bool isRequired() { return true; }
};

void register_passes(llvm::PassBuilder& builder) {
  builder.registerPipelineStartEPCallback(
      [](llvm::ModulePassManager& passes, llvm::OptimizationLevel) {
        passes.addPass(KeepNames());
      });
  builder.registerOptimizerLastEPCallback(
      [](llvm::ModulePassManager& passes, llvm::OptimizationLevel) { passes.addPass(EmbedIr()); });
}

}  // namespace
}  // namespace lanewise::mpi

extern "C" __attribute__((visibility("default"))) llvm::PassPluginLibraryInfo
llvmGetPassPluginInfo() {
  return {LLVM_PLUGIN_API_VERSION, "lanewise", "1", lanewise::mpi::register_passes};
}
