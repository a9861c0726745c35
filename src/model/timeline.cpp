#include "model/timeline.hpp"

#include <algorithm>

namespace lanewise::model {
namespace {

using sass::Control;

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
    const std::vector<sass::Block>& blocks = subject_.machine.blocks;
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
        intervals_[blocks[i].first] += jumped * rates_.taken_branch_cycles;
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

  void pass(Pending& pending, double cycles) const {
    for (Pending::Board& board : pending.boards) {
      board.hit -= cycles;
      if (board.hit < -rates_.dram_cycles) board = {};
    }
    for (double& busy : pending.busy) busy = std::max(busy - cycles, 0.0);
  }

  void issue(std::size_t index, Pending& pending) {
    const sass::Instruction& instruction = subject_.machine.instructions[index];
    const Control& control = instruction.control;
    const Operation& operation = subject_.operations[index];
    const InstructionDemand& demand = demands_[index];
    // DEPBAR waits for all but the latest few of a scoreboard's instructions.
    unsigned waits = control.waits;
    const std::vector<sass::Operand>& operands = instruction.operands;
    if (instruction.is(sass::Opcode::DEPBAR) && operands.size() > 1 && operands[1].value == 0)
      waits |= 1U << operands[0].value;
    double wait = instruction.does(sass::Effect::barrier) ? rates_.barrier_cycles : 0;
    if (instruction.does(sass::Effect::fence))
      wait = instruction.has("CTA") ? rates_.barrier_cycles : 2 * rates_.l2_cycles;
    for (unsigned i = 0; i < Control::kScoreboards; ++i) {
      if ((waits >> i & 1) == 0) continue;
      wait = std::max(wait, wait_for(pending.boards[i]));
      pending.boards[i] = {};
    }
    pass(pending, wait);

    double& busy = pending.busy[operation.pipe];
    const bool is_queued =
        instruction.info().path != sass::Path::none || control.result_board < Control::kScoreboards;
    if (is_queued) busy += demand.service_cycles;
    if (control.operand_board < Control::kScoreboards) {
      double& hit = pending.boards[control.operand_board].hit;
      hit = std::max(hit, busy + rates_.operand_cycles);
    }
    if (control.result_board < Control::kScoreboards) {
      Pending::Board& board = pending.boards[control.result_board];
      // What is already on its way has had a start.
      const double due = busy + operation.latency;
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
