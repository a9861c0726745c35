#include "mpi/host/replay.hpp"

#include <queue>

#include "mpi/host/collective_model.hpp"
#include "support/error.hpp"

namespace lanewise::mpi {
namespace {

constexpr double kNotYet = -1;

class Replayer {
 public:
  Replayer(const Trace& trace, const std::vector<std::vector<float>>& compute,
           const Machine& machine, Placement placement, std::size_t site_count)
      : trace_(trace),
        compute_(compute),
        placement_(placement),
        within_(machine.within_node),
        between_(machine.between_nodes),
        collectives_(machine, placement),
        ranks_(placement.ranks),
        nodes_(placement.nodes()),
        flights_(trace.messages.size()),
        arrived_(trace.collectives.size()),
        timeline_{std::vector<double>(placement.ranks, kNotYet),
                  std::vector<SiteTime>(site_count)} {}

  Timeline run() {
    for (std::uint32_t rank = 0; rank < placement_.ranks; ++rank) {
      ranks_[rank].clock = compute_[rank].front();
      ready_.emplace(ranks_[rank].clock, rank);
    }
    while (!ready_.empty()) {
      const std::uint32_t rank = ready_.top().second;
      ready_.pop();
      while (step(rank)) advance(rank);
    }
    if (std::ranges::count(timeline_.finish, kNotYet) != 0)
      throw InternalError("the replay of a finished run is stuck");
    return std::move(timeline_);
  }

 private:
  struct Rank {
    double clock = 0;
    double port_free = 0;
    std::size_t next = 0;
    std::uint32_t awaited = kUnmatched;  // the message that it is stopped for
  };
  struct Node {
    double out_free = 0, in_free = 0, memory_free = 0;
  };
  struct Flight {
    double sent = kNotYet;
    double posted = kNotYet;
    double left = kNotYet;  // when the last byte has left the sender
  };

  const Event& event_of(std::uint32_t rank) const {
    return trace_.ranks[rank].events[ranks_[rank].next];
  }
  bool is_local(const Message& message) const {
    return placement_.node_of(message.source) == placement_.node_of(message.destination);
  }
  const LogGP& link_of(const Message& message) const {
    return is_local(message) ? within_ : between_;
  }

  void advance(std::uint32_t rank) { ranks_[rank].clock += compute_[rank][++ranks_[rank].next]; }

  void spend(std::uint32_t rank, double partner_came, double until) {
    double& clock = ranks_[rank].clock;
    until = std::max(until, clock);
    const double waiting = std::clamp(partner_came, clock, until) - clock;
    SiteTime& site = timeline_.sites[event_of(rank).site];
    site.waiting += waiting;
    site.communication += until - clock - waiting;
    clock = until;
  }

  void transmit(std::uint32_t number, double ready) {
    const Message& message = trace_.messages[number];
    const LogGP& link = link_of(message);
    // Within a node, it is the receiver's core that copies a long message.
    double& port =
        ranks_[message.rendezvous && is_local(message) ? message.destination : message.source]
            .port_free;
    const double start = std::max(ready, port);
    double left = start + link.streaming(message.bytes);
    port = std::max(left, start + link.gap);
    const auto queue_at = [&](double& free) {
      free =
          std::max(free, ready) +
          static_cast<double>(std::max<std::uint64_t>(message.bytes, 1) - 1) * link.node_per_byte;
      left = std::max(left, free);
    };
    Node& source = nodes_[placement_.node_of(message.source)];
    queue_at(is_local(message) ? source.memory_free : source.out_free);
    if (!is_local(message)) queue_at(nodes_[placement_.node_of(message.destination)].in_free);
    flights_[number].left = left;
    for (const std::uint32_t rank : {message.source, message.destination}) {
      if (ranks_[rank].awaited != number) continue;
      ranks_[rank].awaited = kUnmatched;
      ready_.emplace(ranks_[rank].clock, rank);
    }
  }

  void post(std::uint32_t rank, const Event& event) {
    const Message& message = trace_.messages[event.subject];
    const LogGP& link = link_of(message);
    Flight& flight = flights_[event.subject];
    const bool sends = event.kind == Event::Kind::send;
    (sends ? flight.sent : flight.posted) = ranks_[rank].clock;
    if (sends) spend(rank, 0, flight.sent + link.overhead);
    if (sends && !message.rendezvous) transmit(event.subject, flight.sent + link.overhead);
    if (message.rendezvous && flight.sent != kNotYet && flight.posted != kNotYet) {
      transmit(event.subject, link.rendezvous_start(flight.sent, flight.posted));
    }
  }

  bool finish(std::uint32_t rank, const Event& event) {
    const Message& message = trace_.messages[event.subject];
    const Flight& flight = flights_[event.subject];
    const bool sends = event.kind == Event::Kind::finish_send;
    if (sends && !message.rendezvous) return true;
    if (flight.left == kNotYet) {
      ranks_[rank].awaited = event.subject;
      return false;
    }
    const LogGP& link = link_of(message);
    if (sends) spend(rank, flight.posted, flight.left);
    if (!sends)
      spend(rank, flight.sent,
            std::max(ranks_[rank].clock, flight.left + link.latency) + link.overhead);
    return true;
  }

  void join(std::uint32_t number) {
    const Collective& collective = trace_.collectives[number];
    const std::vector<std::uint32_t>& members = trace_.communicators[collective.communicator];
    if (++arrived_[number] < members.size()) return;
    std::vector<double> times(members.size());
    std::ranges::transform(members, times.begin(),
                           [&](std::uint32_t rank) { return ranks_[rank].clock; });
    const double last = std::ranges::max(times);
    collectives_.play(collective, members, times);
    for (std::size_t i = 0; i < members.size(); ++i) {
      spend(members[i], last, times[i]);
      advance(members[i]);
      ready_.emplace(ranks_[members[i]].clock, members[i]);
    }
  }

  // Returns whether the rank is through its next event.
  bool step(std::uint32_t rank) {
    const Event& event = event_of(rank);
    switch (event.kind) {
      case Event::Kind::send:
      case Event::Kind::receive:
        if (event.subject == kUnmatched) return true;
        if (!ready_.empty() && ready_.top().first < ranks_[rank].clock) {
          ready_.emplace(ranks_[rank].clock, rank);
          return false;
        }
        post(rank, event);
        return true;
      case Event::Kind::finish_send:
      case Event::Kind::finish_receive: return finish(rank, event);
      case Event::Kind::collective: join(event.subject); return false;
      case Event::Kind::end: timeline_.finish[rank] = ranks_[rank].clock;
    }
    return false;
  }

  const Trace& trace_;
  const std::vector<std::vector<float>>& compute_;
  Placement placement_;
  LogGP within_;
  LogGP between_;
  CollectiveModel collectives_;
  std::vector<Rank> ranks_;
  std::vector<Node> nodes_;
  std::vector<Flight> flights_;
  std::vector<std::uint32_t> arrived_;
  std::priority_queue<std::pair<double, std::uint32_t>,
                      std::vector<std::pair<double, std::uint32_t>>, std::greater<>>
      ready_;
  Timeline timeline_;
};

}  // namespace

Timeline replay(const Trace& trace, const std::vector<std::vector<float>>& compute_seconds,
                const Machine& machine, Placement placement, std::size_t site_count) {
  return Replayer(trace, compute_seconds, machine, placement, site_count).run();
}

}  // namespace lanewise::mpi
