#include "model/machine_kernel.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <map>

#include "model/code_summary.hpp"
#include "ptx/extract.hpp"
#include "ptx/parser.hpp"
#include "ptx/printer.hpp"
#include "support/demangle.hpp"
#include "support/text.hpp"
#include "toolchain/elf.hpp"
#include "toolchain/machine_code.hpp"

namespace lanewise::model {
namespace {

using toolchain::SassFunction;

constexpr std::uint32_t kReservedSharedBytes = 1024;  // inside the section, from sm_90 on

// The first version of PTX that knows an architecture.
std::uint32_t least_version(std::uint32_t architecture) {
  constexpr auto kVersions = std::to_array<std::pair<std::uint32_t, std::uint32_t>>(
      {{75, 63}, {80, 70}, {86, 71}, {87, 74}, {90, 78}, {100, 86}, {120, 87}});
  for (const auto& [newest, version] : kVersions) {
    if (architecture <= newest) return version;
  }
  return 90;
}

// The text for ptxas. Source lines are left out, so that moving code in a file costs no new run.
std::string text_for(const ptx::Module& module, ptx::FunctionId kernel,
                     std::uint32_t architecture) {
  ptx::Module part = ptx::extract(module, kernel);
  // Old PTX keeps its header: under a newer one, ptxas refuses shfl without .sync and the like.
  const bool is_old = part.architecture < 70 || part.version < 63;
  if (!is_old) part.target = fmt::format("sm_{}", architecture);  // -arch=sm_90 refuses sm_90a
  if (!is_old && part.architecture != architecture) {
    part.architecture = architecture;
    part.version = std::max(part.version, least_version(architecture));
  }
  part.debug = false;
  part.files.clear();
  part.origins.clear();
  part.inlined_functions.clear();
  for (ptx::Function& function : part.functions) {
    for (ptx::BasicBlock& block : function.blocks) {
      for (ptx::Instruction& instruction : block.instructions) instruction.origin = ptx::kNone;
    }
  }
  return ptx::print(part);
}

// The instruction of `module` on each line of `text`, which has some of its functions.
std::vector<PtxPlace> places_by_line(const ptx::Module& module, const std::string& text) {
  std::vector<PtxPlace> places(std::ranges::count(text, '\n') + 2);
  for (const ptx::Function& printed : ptx::parse(text, "kernel.ptx").functions) {
    const std::optional<ptx::FunctionId> id = find_function(module, printed.name);
    if (!id) continue;
    std::vector<PtxPlace> own;
    const std::vector<ptx::BasicBlock>& blocks = module.functions[*id].blocks;
    for (ptx::BlockId block = 0; block < blocks.size(); ++block) {
      for (std::uint32_t i = 0; i < blocks[block].instructions.size(); ++i)
        own.push_back({*id, block, i});
    }
    std::size_t next = 0;
    for (const ptx::BasicBlock& block : printed.blocks) {
      for (const ptx::Instruction& instruction : block.instructions) {
        if (next == own.size()) throw InternalError("printing a kernel added instructions");
        places.at(instruction.line) = own[next++];
      }
    }
  }
  return places;
}

// ptxas names a line of the text that it was given, which the user has never seen.
[[noreturn]] void explain_refusal(const InputError& error, const ptx::Module& module,
                                  ptx::FunctionId kernel, std::uint32_t architecture,
                                  const std::vector<PtxPlace>& places) {
  const std::string& cause = error.cause();
  const std::string name = demangle(module.functions[kernel].name);
  const std::size_t colon = cause.find(" : ");
  const std::string_view reason =
      trim(std::string_view(cause).substr(colon + 1 == 0 ? 0 : colon + 3));
  constexpr std::string_view kLine = ", line ";
  std::size_t line = 0;
  if (const std::size_t at = cause.find(kLine); at != std::string::npos)
    std::from_chars(&cause[at + kLine.size()], cause.data() + cause.size(), line);
  if (line >= places.size() || !places[line]) {
    throw InputError(
        {}, fmt::format("ptxas cannot compile {} for sm_{}: {}", name, architecture, reason),
        "choose another --gpu, or change the kernel");
  }
  const ptx::Function& function = module.functions[places[line].function];
  const ptx::Instruction& instruction =
      function.blocks[places[line].block].instructions[places[line].instruction];
  throw InputError(source_locations(module, function, instruction).back(),
                   fmt::format("'{}' keeps {} from being compiled for sm_{}: {}",
                               mnemonic(instruction), name, architecture, reason),
                   "choose a newer --gpu, or profile a build of the program for that one");
}

// The cubin's .nv.info is a list of attributes: a format, a kind, and 16 bits that are the value
// or, for one format, the size of the value that follows. These hold a symbol and a number.
void read_resources(const toolchain::ElfFile& cubin, const std::string& name,
                    MachineKernel& kernel) {
  constexpr std::uint8_t kSizedFormat = 4;
  constexpr std::uint8_t kFrameBytes = 0x11;
  constexpr std::uint8_t kLeastStackBytes = 0x12;
  constexpr std::uint8_t kRegisters = 0x2F;
  constexpr std::uint32_t kUnbounded = ~std::uint32_t{0};
  constexpr std::string_view kWhat = "a kernel's attribute";
  if (const toolchain::ElfSection* shared = cubin.find_section(".nv.shared." + name)) {
    const bool holds_reserve =
        cubin.cubin_architecture() >= 90 && shared->size >= kReservedSharedBytes;
    kernel.shared_bytes = shared->size - (holds_reserve ? kReservedSharedBytes : 0);
  }
  const toolchain::ElfSection* section = cubin.find_section(".nv.info");
  if (section == nullptr) return;
  const toolchain::Bytes info = cubin.contents(*section);
  for (std::uint64_t at = 0; at < info.size(); at += 4) {
    if (info.read<std::uint8_t>(at, kWhat) != kSizedFormat) continue;
    const auto kind = info.read<std::uint8_t>(at + 1, kWhat);
    if (kind == kRegisters || kind == kFrameBytes || kind == kLeastStackBytes) {
      const auto value = info.read<std::uint32_t>(at + 8, kWhat);
      std::uint32_t& most = kind == kRegisters ? kernel.registers : kernel.stack_bytes;
      if (value != kUnbounded) most = std::max(most, value);
    }
    at += info.read<std::uint16_t>(at + 2, kWhat);
  }
}

Control control_at(const toolchain::Bytes& code, std::uint32_t offset) {
  const std::uint64_t bits = code.read<std::uint64_t>(offset + 8, "an instruction") >> 41;
  const auto field = [&](int first, int width) {
    return static_cast<std::uint8_t>(bits >> first & ((1U << width) - 1));
  };
  return {field(0, 4), field(5, 3), field(8, 3), field(11, 6)};
}

void add_function(SassFunction& function, const toolchain::Bytes& code,
                  const std::vector<PtxPlace>& places, MachineKernel& kernel) {
  const std::uint32_t first = kernel.instructions.size();
  const std::uint32_t first_block = kernel.blocks.size();
  for (const toolchain::SassBlock& block : function.blocks) {
    kernel.blocks.push_back({first + block.first, first + block.end, {}, {}, block.leaves});
    for (const graph::Node next : block.successors)
      kernel.blocks.back().successors.push_back(first_block + next);
  }
  for (toolchain::SassInstruction& sass : function.instructions) {
    for (std::uint32_t& target : sass.targets) target += first;
    const Control control = control_at(code, sass.offset);
    const PtxPlace from = sass.ptx_line < places.size() ? places[sass.ptx_line] : PtxPlace{};
    kernel.instructions.push_back({std::move(sass), control, from});
  }
  kernel.code_hash = 31 * kernel.code_hash + std::hash<std::string_view>()(code.view());
}

void connect_calls(MachineKernel& kernel, const std::map<std::string, std::uint32_t>& entries) {
  bool has_indirect_call = false;
  std::vector<bool> is_entered(kernel.blocks.size());
  for (MachineBlock& block : kernel.blocks) {
    for (const std::uint32_t next : block.successors) is_entered[next] = true;
    for (std::uint32_t i = block.first; i < block.end; ++i) {
      const toolchain::SassInstruction& call = kernel.instructions[i].sass;
      if (call.opcode != "CALL") continue;
      std::vector<std::uint32_t> callees;
      callees.reserve(call.targets.size());
      for (const std::uint32_t target : call.targets) {
        callees.push_back(
            std::ranges::upper_bound(kernel.blocks, target, {}, &MachineBlock::first) -
            kernel.blocks.begin() - 1);
      }
      for (const toolchain::SassOperand& operand : call.operands) {
        if (callees.empty() && entries.contains(operand.text))
          callees.push_back(entries.at(operand.text));
      }
      const bool is_indirect =
          !call.operands.empty() && call.operands[0].kind == toolchain::SassOperand::Kind::reg;
      has_indirect_call |= is_indirect;
      for (const std::uint32_t callee : callees) {
        if (callee == 0) continue;  // an indirect call names the kernel as its base
        if (is_indirect || call.guard != toolchain::kNoSassRegister) {
          kernel.blocks[callee].has_other_callers = true;
        } else {
          block.callees.push_back(callee);
        }
      }
    }
  }
  for (std::size_t i = 1; has_indirect_call && i < kernel.blocks.size(); ++i)
    kernel.blocks[i].has_other_callers |= !is_entered[i];
}

// ptxas's own subroutines, such as a division's, have no lines, and seem to be of the last line
// before them. They belong to the instruction that first calls them.
void charge_subroutines_to_callers(const ptx::Module& module, MachineKernel& kernel) {
  std::map<std::uint32_t, PtxPlace> entries;
  for (const MachineInstruction& call : kernel.instructions) {
    if (call.sass.opcode != "CALL" || !call.from) continue;
    for (const std::uint32_t target : call.sass.targets) entries.try_emplace(target, call.from);
  }
  for (auto entry = entries.begin(); entry != entries.end(); ++entry) {
    const auto& [first, caller] = *entry;
    const ptx::BasicBlock& block = module.functions[caller.function].blocks[caller.block];
    if (first == 0 || block.instructions[caller.instruction].opcode == ptx::Opcode::call) continue;
    const auto next = std::next(entry);
    const std::size_t end = next == entries.end() ? kernel.instructions.size() : next->first;
    const PtxPlace seeming = kernel.instructions[first].from;
    for (std::size_t i = first; i < end && kernel.instructions[i].from == seeming; ++i)
      kernel.instructions[i].from = caller;
  }
}

}  // namespace

CodeSummary summarize(const ptx::Module& module, ptx::FunctionId kernel,
                      std::uint32_t architecture) {
  const std::string& name = module.functions[kernel].name;
  const std::string text = text_for(module, kernel, architecture);
  std::string bytes;
  try {
    bytes = toolchain::assemble(text, architecture, name);
  } catch (const InputError& error) {
    explain_refusal(error, module, kernel, architecture, places_by_line(module, text));
  }
  const toolchain::ElfFile cubin(bytes, name);
  MachineKernel machine;
  read_resources(cubin, name, machine);
  CodeSummary summary{machine.registers, machine.registers};
  for (const toolchain::ElfSection& section : cubin.sections()) {
    if (!section.name.starts_with(".text.")) continue;
    summary.hash =
        31 * summary.hash + std::hash<std::string_view>()(cubin.contents(section).view());
  }
  return summary;
}

MachineKernel compile(const ptx::Module& module, ptx::FunctionId kernel,
                      std::uint32_t architecture) {
  const std::string& name = module.functions[kernel].name;
  const std::string text = text_for(module, kernel, architecture);
  const std::vector<PtxPlace> places = places_by_line(module, text);
  std::string bytes;
  try {
    bytes = toolchain::assemble(text, architecture, name);
  } catch (const InputError& error) {
    if (!error.cause().starts_with("ptxas failed")) throw;
    explain_refusal(error, module, kernel, architecture, places);
  }
  toolchain::SassListing listing = toolchain::disassemble(
      bytes, name, [&](const std::string& symbol) { return symbol == name; });
  std::ranges::stable_partition(listing.functions, &SassFunction::is_kernel);

  const toolchain::ElfFile cubin(bytes, name);
  MachineKernel machine;
  std::map<std::string, std::uint32_t> entries;
  for (SassFunction& function : listing.functions) {
    const toolchain::ElfSection* code = cubin.find_section(".text." + function.name);
    if (code == nullptr || code->size < function.instructions.size() * kInstructionBytes)
      throw InternalError("a listing does not fit its cubin");
    entries[function.name] = machine.blocks.size();
    add_function(function, cubin.contents(*code), places, machine);
  }
  if (machine.blocks.empty()) throw InternalError("ptxas gave no code for a kernel");
  connect_calls(machine, entries);
  charge_subroutines_to_callers(module, machine);
  read_resources(cubin, name, machine);
  machine.code_hash += machine.registers;
  return machine;
}

std::string to_string(const toolchain::SassInstruction& instruction) {
  std::string text;
  if (const unsigned guard = instruction.guard; guard != toolchain::kNoSassRegister) {
    const bool is_uniform = guard >= toolchain::kUniformPredicates;
    text =
        fmt::format("@{}{}P{} ", instruction.guard_negated ? "!" : "", is_uniform ? "U" : "",
                    guard - (is_uniform ? toolchain::kUniformPredicates : toolchain::kPredicates));
  }
  text += instruction.opcode;
  for (const std::string& modifier : instruction.modifiers) text += "." + modifier;
  for (const toolchain::SassOperand& operand : instruction.operands)
    text += (&operand == instruction.operands.data() ? " " : ", ") + operand.text;
  return text;
}

}  // namespace lanewise::model
