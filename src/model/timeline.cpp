#include "model/timeline.hpp"

#include <algorithm>

namespace lanewise::model {
namespace {

constexpr double kTakenBranchCycles = 8;
constexpr double kBarrierCycles = 20;
constexpr double kOperandCycles = 10;  // until a queued instruction has read its registers
constexpr double kConstantCycles = 30;
constexpr double kTextureCycles = 60;  // beyond L1's

// Times are counted from the warp's present moment.
struct Pending {
  // Loads that share a scoreboard are waited for together, so one miss delays them all.
  struct Board {
    double hit = 0;  // when it is free if all hit L1
    double l2_chance = 0;
    double dram_chance = 0;
  };
  std::array<Board, Control::kScoreboards> boards{};
  PerResource busy{};  // until each unit takes another instruction

  void add(const Pending& other, double weight) {
    for (std::size_t i = 0; i < boards.size(); ++i) {
      boards[i].hit += weight * other.boards[i].hit;
      boards[i].l2_chance += weight * other.boards[i].l2_chance;
      boards[i].dram_chance += weight * other.boards[i].dram_chance;
    }
    for (std::size_t i = 0; i < busy.size(); ++i) busy[i] += weight * other.busy[i];
  }
};

class Timeline {
 public:
  Timeline(const Subject& subject, const std::vector<InstructionDemand>& demands)
      : subject_(subject),
        rates_(subject.device.rates),
        demands_(demands),
        intervals_(demands.size()) {}

  // A block starts with the mean of what its predecessors leave pending. The second pass brings
  // that round the loops.
  std::vector<double> run() && {
    const std::vector<MachineBlock>& blocks = subject_.machine.blocks;
    std::vector<std::vector<std::pair<std::size_t, double>>> entering(blocks.size());
    for (std::size_t i = 0; i < blocks.size(); ++i) {
      for (std::size_t k = 0; k < blocks[i].successors.size(); ++k)
        entering[blocks[i].successors[k]].emplace_back(i, subject_.flows[i].edges[k]);
    }
    std::vector<Pending> left(blocks.size());
    for (int pass = 0; pass < 2; ++pass) {
      for (std::size_t i = 0; i < blocks.size(); ++i) {
        const double lanes = subject_.flows[i].lanes;
        if (lanes == 0) continue;
        Pending pending;
        double jumped = 0;
        for (const auto& [from, edge] : entering[i]) {
          pending.add(left[from], edge / lanes);
          if (from + 1 != i) jumped += edge / lanes;
        }
        for (std::size_t at = blocks[i].first; at < blocks[i].end; ++at) issue(at, pending);
        intervals_[blocks[i].first] += jumped * kTakenBranchCycles;
        left[i] = pending;
      }
    }
    return std::move(intervals_);
  }

 private:
  double wait_for(const Pending::Board& board) const {
    const auto after = [&](double cycles) {
      return std::max(board.hit + cycles - rates_.l1_cycles, 0.0);
    };
    return (1 - board.l2_chance) * after(rates_.l1_cycles) +
           (board.l2_chance - board.dram_chance) * after(rates_.l2_cycles) +
           board.dram_chance * after(rates_.dram_cycles);
  }

  double latency_of(const Operation& operation) const {
    switch (operation.path) {
      case MemoryPath::none: return operation.latency;
      case MemoryPath::shared:
      case MemoryPath::shuffle: return rates_.shared_cycles;
      case MemoryPath::constant: return kConstantCycles;
      case MemoryPath::texture: return rates_.l1_cycles + kTextureCycles;
      default: return rates_.l1_cycles;
    }
  }

  void pass(Pending& pending, double cycles) const {
    for (Pending::Board& board : pending.boards) {
      board.hit -= cycles;
      if (board.hit < -rates_.dram_cycles) board = {};
    }
    for (double& busy : pending.busy) busy = std::max(busy - cycles, 0.0);
  }

  void issue(std::size_t index, Pending& pending) {
    const MachineInstruction& instruction = subject_.machine.instructions[index];
    const Control& control = instruction.control;
    const Operation& operation = subject_.operations[index];
    const InstructionDemand& demand = demands_[index];
    // DEPBAR waits for all but the latest few of a scoreboard's instructions.
    unsigned waits = control.waits;
    if (instruction.sass.opcode == "DEPBAR" && instruction.sass.operands.size() > 1 &&
        instruction.sass.operands[1].value == 0) {
      waits |= 1U << (instruction.sass.operands[0].text.back() & 7);
    }
    double wait = instruction.sass.opcode == "BAR" ? kBarrierCycles : 0;
    if (instruction.sass.opcode == "MEMBAR")
      wait = instruction.sass.has("CTA") ? kBarrierCycles : 2 * rates_.l2_cycles;
    for (unsigned i = 0; i < Control::kScoreboards; ++i) {
      if ((waits >> i & 1) == 0) continue;
      wait = std::max(wait, wait_for(pending.boards[i]));
      pending.boards[i] = {};
    }
    pass(pending, wait);

    double& busy = pending.busy[operation.pipe];
    const bool is_queued =
        operation.path != MemoryPath::none || control.result_board < Control::kScoreboards;
    if (is_queued) busy += demand.service_cycles;
    if (control.operand_board < Control::kScoreboards) {
      double& hit = pending.boards[control.operand_board].hit;
      hit = std::max(hit, busy + kOperandCycles);
    }
    if (control.result_board < Control::kScoreboards) {
      Pending::Board& board = pending.boards[control.result_board];
      // What is already on its way has had a start.
      const double due = busy + latency_of(operation);
      const double start = due - board.hit;
      const auto rest = [&](double cycles) {
        return std::clamp(1 - start / (cycles - rates_.l1_cycles), 0.0, 1.0);
      };
      board.dram_chance =
          std::min(board.dram_chance * rest(rates_.dram_cycles) + demand.dram_chance, 1.0);
      board.l2_chance = std::clamp(board.l2_chance * rest(rates_.l2_cycles) + demand.l2_chance,
                                   board.dram_chance, 1.0);
      board.hit = std::max(board.hit, due);
    }
    const double stall = std::max<double>(control.stall, 1);
    pass(pending, stall);
    intervals_[index] = wait + stall;
  }

  const Subject& subject_;
  const Rates& rates_;
  const std::vector<InstructionDemand>& demands_;
  std::vector<double> intervals_;
};

}  // namespace

std::vector<double> issue_intervals(const Subject& subject,
                                    const std::vector<InstructionDemand>& demands) {
  return Timeline(subject, demands).run();
}

}  // namespace lanewise::model
