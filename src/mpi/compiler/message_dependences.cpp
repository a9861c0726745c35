#include "mpi/compiler/message_dependences.hpp"

#include "mpi/compiler/library.hpp"

namespace lanewise::mpi::compiler {
namespace {

using namespace llvm;

constexpr std::int64_t kAnyTag = -1;
constexpr std::int64_t kFortranIntegerBytes = 4;

// One of a call's buffers, with what is known of it at compile time.
struct Endpoint {
  const CallBase* call;
  Node node;
  std::optional<std::int64_t> datatype;
  std::optional<std::int64_t> tag;
};

class Messages {
 public:
  Messages(Dependences& graph, MemoryDependences& memory, const PointsTo& points_to,
           const Control& control)
      : graph_(graph), memory_(memory), points_to_(points_to), control_(control) {}

  void add_site(MpiSite& site) {
    const CallBase& call = *site.call;
    const std::optional<MpiCall> kind = supported_mpi_call(named_callee(call)->getName());
    if (!kind || call.doesNotReturn()) return;
    const Node self = graph_.node_of(call);
    if (kind->name == "MPI_Wtime") graph_.clock_reads.push_back(self);
    if (kind->name == "MPI_Init" || kind->name == "MPI_Init_thread") return;
    for (unsigned i = 0; i < std::min<std::size_t>(kind->arguments.size(), call.arg_size()); ++i) {
      const char letter = kind->arguments[i];
      const std::vector<Target> targets = points_to_.targets(*call.getArgOperand(i));
      if (letter == 'r') {
        memory_.read(self, {targets, 0, Content::other}, control_.period(call).last);
      } else if (kind->is_fortran && StringRef("ictg").contains(letter)) {
        memory_.read(self, {targets, kFortranIntegerBytes}, control_.period(call).last);
      } else if (StringRef("SRB").contains(letter)) {
        add_buffer(site, *kind, i);
      }
    }
    // The same call on other ranks is the likeliest sender.
    if (site.received && site.sent) graph_.edges[*site.received].push_back(*site.sent);
  }

  // Looks for sends in the receiver's function and below it, then from its caller, and so on up.
  // Where the callers part ways, any send will do.
  void connect() {
    for (const Endpoint& receive : receives_) {
      bool found = false;
      for (const Function* scope = receive.call->getFunction(); scope && !found;
           scope = only_caller(*scope)) {
        for (const Endpoint& send : sends_) {
          if (!may_match(send, receive) || !lies_under(*send.call->getFunction(), *scope)) continue;
          graph_.edges[receive.node].push_back(send.node);
          found = true;
        }
      }
      for (const Endpoint& send : sends_) {
        if (!found && may_match(send, receive)) graph_.edges[receive.node].push_back(send.node);
      }
    }
  }

 private:
  void add_buffer(MpiSite& site, const MpiCall& kind, unsigned index) {
    const CallBase& call = *site.call;
    const std::string_view letters = kind.arguments;
    const auto constant = [&](char letter) -> std::optional<std::int64_t> {
      const std::size_t at = letters.find(letter, index);
      return at < call.arg_size() ? constant_argument(call, at, kind.is_fortran) : std::nullopt;
    };
    const bool is_collective = letters.find('g') == std::string_view::npos;
    Endpoint endpoint{&call, 0, constant('t'), constant('g')};

    // In "SRct" the two buffers share a count.
    const bool has_count = letters[index + 1] == 'c' || letters.substr(index).starts_with("SRc");
    Access access{points_to_.targets(*call.getArgOperand(index))};
    const std::optional<std::int64_t> count = has_count ? constant('c') : std::nullopt;
    if (count && endpoint.datatype)
      access.bytes = *count * datatype_bytes(*endpoint.datatype).value_or(0);
    // A derived datatype may reach below the address that is passed.
    if (!endpoint.datatype && !kind.is_fortran) {
      for (Target& target : access.targets) target.offset = kAnywhere;
    }

    const Period period = control_.period(call);
    if (letters[index] != 'R') {
      site.sent = endpoint.node = add_node(graph_);
      memory_.read(*site.sent, access, kind.name == "MPI_Send_init" ? UINT32_MAX : period.last);
      if (!is_collective) sends_.push_back(endpoint);
    }
    if (letters[index] == 'S') return;
    site.received = endpoint.node = add_node(graph_);
    memory_.write(*site.received, access, period.first);
    if (memory_.touches_array(access)) graph_.array_writes.push_back(*site.received);
    if (!is_collective) return receives_.push_back(endpoint);
    if (letters.starts_with("SR"))
      memory_.read(*site.received, {{{kReductionOperands}}}, UINT32_MAX);
    if (letters[0] == 'S' && may_be_in_place(call, kind))
      memory_.read(*site.sent, access, period.last);
  }

  // Only the address of a variable is certainly not MPI_IN_PLACE.
  bool may_be_in_place(const CallBase& call, const MpiCall& kind) const {
    const Value* buffer = call.getArgOperand(0)->stripInBoundsOffsets();
    if (kind.is_fortran) {
      const GlobalVariable* sentinel = call.getModule()->getNamedGlobal("mpi_fortran_in_place_");
      return sentinel && !sentinel->use_empty() && !isa<AllocaInst>(buffer);
    }
    return !isa<AllocaInst>(buffer) && !isa<GlobalVariable>(buffer) && !isa<CallBase>(buffer);
  }

  static bool may_match(const Endpoint& send, const Endpoint& receive) {
    const bool tags_differ =
        send.tag && receive.tag && *receive.tag != kAnyTag && *send.tag != *receive.tag;
    return send.datatype == receive.datatype && !tags_differ;
  }

  const Function* only_caller(const Function& function) const {
    const auto& callers = control_.callers(function);
    const auto is_alike = [&](const CallBase* call) {
      return call->getFunction() == callers[0]->getFunction() && !control_.is_recursive(*call);
    };
    return !callers.empty() && all_of(callers, is_alike) ? callers[0]->getFunction() : nullptr;
  }

  bool lies_under(const Function& function, const Function& scope) const {
    const Function* ancestor = &function;
    while (ancestor && ancestor != &scope) ancestor = only_caller(*ancestor);
    return ancestor != nullptr;
  }

  Dependences& graph_;
  MemoryDependences& memory_;
  const PointsTo& points_to_;
  const Control& control_;
  std::vector<Endpoint> sends_;
  std::vector<Endpoint> receives_;
};

}  // namespace

void add_message_dependences(Dependences& graph, MemoryDependences& memory,
                             const PointsTo& points_to, const Control& control) {
  Messages messages(graph, memory, points_to, control);
  for (MpiSite& site : graph.sites) messages.add_site(site);
  messages.connect();
}

}  // namespace lanewise::mpi::compiler
