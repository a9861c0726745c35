#include "mpi/runtime/matching.hpp"

#include <algorithm>
#include <list>

namespace lanewise::mpi::runtime {
namespace {

struct Envelope {
  Address from;
  std::uint32_t message;
  std::uint32_t site;
  double arrival;
  Request* sender;  // while it waits for the match
  std::optional<std::vector<char>> data;
};

struct Mailbox {
  std::list<Envelope> arrived;
  std::vector<Request*> posted;
  int wildcards = 0;  // among the posted
};

Mailbox& mailbox_of(int rank) {
  static std::vector<Mailbox> mailboxes(world.ranks.size());
  return mailboxes[rank];
}

bool is_wildcard(const Request* request) { return request->address.peer == MPI_ANY_SOURCE; }

bool accepts(const Address& wanted, const Envelope& envelope) {
  return wanted.communicator == envelope.from.communicator &&
         (wanted.peer == MPI_ANY_SOURCE || wanted.peer == envelope.from.peer) &&
         (wanted.tag == MPI_ANY_TAG || wanted.tag == envelope.from.tag);
}

// One sender's messages arrive in order, so the earliest never overtakes another.
std::list<Envelope>::iterator first_for(Mailbox& mailbox, const Address& wanted) {
  auto best = mailbox.arrived.end();
  for (auto envelope = mailbox.arrived.begin(); envelope != mailbox.arrived.end(); ++envelope) {
    if (!accepts(wanted, *envelope)) continue;
    if (wanted.peer != MPI_ANY_SOURCE) return envelope;
    if (best == mailbox.arrived.end() || envelope->arrival < best->arrival) best = envelope;
  }
  return best;
}

MPI_Status status_of(const Envelope& envelope) {
  MPI_Status status{};
  status.MPI_SOURCE = envelope.from.peer;
  status.MPI_TAG = envelope.from.tag;
  status._ucount = world.trace.messages[envelope.message].bytes;
  return status;
}

void finish(Request& request, double time) {
  request.done = true;
  request.done_at = time;
  wake(request.owner);
}

void deliver(const Envelope& envelope, Request& receive) {
  const Message& message = world.trace.messages[envelope.message];
  const std::uint64_t bytes = message.bytes;
  if (bytes > receive.buffer.bytes() && !world.trace.failure) {
    world.trace.failure =
        Failure{Failure::Kind::misuse,
                {{message.source, envelope.site, "sends " + std::to_string(bytes) + " bytes"},
                 {message.destination, receive.site,
                  "has room for " + std::to_string(receive.buffer.bytes())}}};
  }
  if (receive.carries_data && bytes > 0) {
    if (envelope.data) receive.buffer.unpack(*envelope.data);
    if (!envelope.data) report_missing_data(static_cast<int>(message.source), envelope.site);
  }
  receive.message = envelope.message;
  receive.status = status_of(envelope);
  world.trace.ranks[receive.owner].events[receive.event].subject = envelope.message;
  const double time = std::max(envelope.arrival, receive.done_at) +
                      static_cast<double>(bytes) * world.settings.seconds_per_byte;
  finish(receive, time);
  if (envelope.sender) finish(*envelope.sender, time);
}

// Matches posted receives in order. A wildcard takes only a message that arrived by `horizon`, and
// otherwise asks to be looked at again; later receives leave alone what an earlier one may take.
void match(int rank, double horizon) {
  Mailbox& mailbox = mailbox_of(rank);
  for (auto receive = mailbox.posted.begin(); receive != mailbox.posted.end();) {
    const auto envelope = first_for(mailbox, (*receive)->address);
    const auto claims = [&](const Request* earlier) {
      return accepts(earlier->address, *envelope);
    };
    if (envelope == mailbox.arrived.end() || std::any_of(mailbox.posted.begin(), receive, claims)) {
      ++receive;
    } else if (is_wildcard(*receive) && envelope->arrival > horizon) {
      decide_at(envelope->arrival, [rank, time = envelope->arrival] { match(rank, time); });
      ++receive;
    } else {
      mailbox.wildcards -= is_wildcard(*receive) ? 1 : 0;
      deliver(*envelope, **receive);
      mailbox.arrived.erase(envelope);
      receive = mailbox.posted.erase(receive);
    }
  }
}

void start_send(Request& request) {
  const Communicator& communicator = *request.address.communicator;
  const int destination = communicator.group->world_rank(request.address.peer);
  const std::uint64_t bytes = request.buffer.bytes();
  const bool same_node = node_of(destination) == node_of(request.owner);
  const bool rendezvous = request.kind == Request::Kind::synchronous_send ||
                          bytes > (same_node ? world.settings.eager_limit_within_node
                                             : world.settings.eager_limit_between_nodes);
  request.message = static_cast<std::uint32_t>(world.trace.messages.size());
  world.trace.messages.push_back({static_cast<std::uint32_t>(request.owner),
                                  static_cast<std::uint32_t>(destination), bytes, rendezvous});
  record(Event::Kind::send, request.message);
  ++world.progress;

  Envelope envelope{{&communicator, communicator.my_rank(), request.address.tag},
                    request.message,
                    request.site,
                    self().clock + world.settings.latency,
                    rendezvous ? &request : nullptr};
  if (request.carries_data) envelope.data = request.buffer.pack();
  if (!rendezvous) finish(request, self().clock);

  Mailbox& mailbox = mailbox_of(destination);
  const auto receive = std::ranges::find_if(
      mailbox.posted, [&](const Request* posted) { return accepts(posted->address, envelope); });
  if (mailbox.wildcards == 0 && receive != mailbox.posted.end()) {
    deliver(envelope, **receive);
    mailbox.posted.erase(receive);
    return;
  }
  if (mailbox.wildcards > 0)
    decide_at(envelope.arrival,
              [destination, time = envelope.arrival] { match(destination, time); });
  mailbox.arrived.push_back(std::move(envelope));
  wake(destination);  // it may be probing
}

void start_receive(Request& request) {
  if (!is_wildcard(&request)) request.address.communicator->group->world_rank(request.address.peer);
  request.event = record(Event::Kind::receive, kUnmatched);
  request.done_at = self().clock;
  Mailbox& mailbox = mailbox_of(request.owner);
  mailbox.wildcards += is_wildcard(&request) ? 1 : 0;
  if (mailbox.wildcards > 0) {
    mailbox.posted.push_back(&request);
    match(request.owner, -1);
  } else if (const auto envelope = first_for(mailbox, request.address);
             envelope != mailbox.arrived.end()) {
    deliver(*envelope, request);
    mailbox.arrived.erase(envelope);
  } else {
    mailbox.posted.push_back(&request);
  }
}

}  // namespace

void start(Request& request) {
  request.active = true;
  request.done = false;
  request.message = kUnmatched;
  if (request.address.peer == MPI_PROC_NULL) {
    request.status.MPI_SOURCE = MPI_PROC_NULL;
    request.status.MPI_TAG = MPI_ANY_TAG;
    request.done = true;
  } else if (request.kind == Request::Kind::receive) {
    start_receive(request);
  } else {
    start_send(request);
  }
}

std::string describe(const Request& request) {
  const Address& address = request.address;
  const std::string peer =
      is_wildcard(&request)
          ? "any rank"
          : "rank " + std::to_string(address.communicator->group->members()[address.peer]);
  const std::string tag =
      address.tag == MPI_ANY_TAG ? "any tag" : "tag " + std::to_string(address.tag);
  if (request.kind == Request::Kind::receive)
    return "waits for a message from " + peer + " with " + tag;
  return "waits for " + peer + " to receive " + std::to_string(request.buffer.bytes()) +
         " bytes with " + tag +
         (request.kind == Request::Kind::send ? ", too many to be buffered" : "");
}

std::optional<Peek> peek(const Address& address) {
  Mailbox& mailbox = mailbox_of(self().number);
  const auto envelope = first_for(mailbox, address);
  if (envelope == mailbox.arrived.end()) return std::nullopt;
  return Peek{status_of(*envelope), envelope->arrival};
}

}  // namespace lanewise::mpi::runtime
