// Sends, receives, probes, and the calls that complete requests.
#include <algorithm>

#include "mpi/runtime/matching.hpp"

using namespace lanewise::mpi;
using namespace lanewise::mpi::runtime;
using RequestKind = Request::Kind;

ompi_predefined_request_t ompi_request_null{{0}};

namespace {

Table<Request> requests("request", 1);

Request make_request(RequestKind kind, const void* data, int count, MPI_Datatype type, int peer,
                     int tag, MPI_Comm comm) {
  return {kind,
          {&communicator_of(comm), peer, tag},
          Buffer(data, count, type),
          kind == RequestKind::receive ? receive_needs_data() : send_holds_data()};
}

void complete(Request& request, MPI_Status* status) {
  while (!request.done) block([&] { return describe(request); });
  enter_call();
  if (request.message != kUnmatched) {
    record(request.kind == RequestKind::receive ? Event::Kind::finish_receive
                                                : Event::Kind::finish_send,
           request.message);
    self().clock = std::max(self().clock, request.done_at);
  }
  if (status != MPI_STATUS_IGNORE) *status = request.status;
  request.active = false;
}

int blocking(Request request, MPI_Status* status = MPI_STATUS_IGNORE) {
  start(request);
  complete(request, status);
  return MPI_SUCCESS;
}

int nonblocking(Request request, MPI_Request* handle, bool persistent = false) {
  request.persistent = persistent;
  *handle = handle_of<MPI_Request>(requests.add(std::move(request)));
  if (!persistent) start(requests.at(*handle));
  return MPI_SUCCESS;
}

Request* active_request(MPI_Request handle) {
  if (number_of(handle) == 0) return nullptr;
  Request& request = requests.at(handle);
  return request.active ? &request : nullptr;
}

// The request that finished first; failing that, one that is still under way; failing that, none.
int first_finished(int count, const MPI_Request handles[]) {
  int best = MPI_UNDEFINED;
  const auto order = [&](int i) {
    const Request& request = *active_request(handles[i]);
    return std::pair(!request.done, request.done_at);
  };
  for (int i = 0; i < count; ++i) {
    if (active_request(handles[i]) && (best == MPI_UNDEFINED || order(i) < order(best))) best = i;
  }
  return best;
}

bool finished_by_now(MPI_Request handle) {
  const Request* request = active_request(handle);
  return !request || (request->done && request->done_at <= self().clock);
}

// Lets the other ranks catch up before a test. A rank that does nothing but test skips ahead in
// growing steps, so that the time counts as waiting and takes few turns to pass.
void poll() {
  constexpr double kSpinSeconds = 2e-6;
  constexpr double kSkipFraction = 1.0 / 16;
  constexpr int kMostIdlePolls = 1'000'000;
  struct Spin {
    double since = 0;
    double last = 0;
    std::size_t events = 0;
    std::uint64_t progress = 0;
    int idle_polls = 0;
  };
  static std::vector<Spin> spins(world.ranks.size());
  enter_call();
  collect_ticks();
  Rank& rank = self();
  Spin& spin = spins[rank.number];
  const std::size_t events = world.trace.ranks[rank.number].events.size();
  if (events == spin.events && rank.clock - spin.last < kSpinSeconds) {
    rank.clock +=
        std::clamp((rank.clock - spin.since) * kSkipFraction, kSpinSeconds * kSkipFraction, 1.0);
    spin.idle_polls = spin.progress == world.progress ? spin.idle_polls + 1 : 0;
    if (spin.idle_polls > kMostIdlePolls)
      fail(Failure::Kind::deadlock, "keeps testing for a message that no rank sends");
  } else {
    spin = {.since = rank.clock, .events = events};
  }
  spin.last = rank.clock;
  spin.progress = world.progress;
  await_turn(rank.clock);
}

MPI_Status* status_at(MPI_Status statuses[], int index) {
  return statuses == MPI_STATUSES_IGNORE ? MPI_STATUS_IGNORE : &statuses[index];
}

}  // namespace

int MPI_Send(const void* data, int count, MPI_Datatype type, int to, int tag, MPI_Comm comm) {
  return blocking(make_request(RequestKind::send, data, count, type, to, tag, comm));
}

int MPI_Ssend(const void* data, int count, MPI_Datatype type, int to, int tag, MPI_Comm comm) {
  return blocking(make_request(RequestKind::synchronous_send, data, count, type, to, tag, comm));
}

int MPI_Rsend(const void* data, int count, MPI_Datatype type, int to, int tag, MPI_Comm comm) {
  return MPI_Send(data, count, type, to, tag, comm);
}

int MPI_Recv(void* data, int count, MPI_Datatype type, int from, int tag, MPI_Comm comm,
             MPI_Status* status) {
  return blocking(make_request(RequestKind::receive, data, count, type, from, tag, comm), status);
}

int MPI_Isend(const void* data, int count, MPI_Datatype type, int to, int tag, MPI_Comm comm,
              MPI_Request* request) {
  return nonblocking(make_request(RequestKind::send, data, count, type, to, tag, comm), request);
}

int MPI_Issend(const void* data, int count, MPI_Datatype type, int to, int tag, MPI_Comm comm,
               MPI_Request* request) {
  return nonblocking(make_request(RequestKind::synchronous_send, data, count, type, to, tag, comm),
                     request);
}

int MPI_Irsend(const void* data, int count, MPI_Datatype type, int to, int tag, MPI_Comm comm,
               MPI_Request* request) {
  return MPI_Isend(data, count, type, to, tag, comm, request);
}

int MPI_Irecv(void* data, int count, MPI_Datatype type, int from, int tag, MPI_Comm comm,
              MPI_Request* request) {
  return nonblocking(make_request(RequestKind::receive, data, count, type, from, tag, comm),
                     request);
}

int MPI_Send_init(const void* data, int count, MPI_Datatype type, int to, int tag, MPI_Comm comm,
                  MPI_Request* request) {
  return nonblocking(make_request(RequestKind::send, data, count, type, to, tag, comm), request,
                     true);
}

int MPI_Recv_init(void* data, int count, MPI_Datatype type, int from, int tag, MPI_Comm comm,
                  MPI_Request* request) {
  return nonblocking(make_request(RequestKind::receive, data, count, type, from, tag, comm),
                     request, true);
}

int MPI_Start(MPI_Request* request) {
  enter_call();
  if (active_request(*request)) misuse("the request is already active");
  start(requests.at(*request));
  return MPI_SUCCESS;
}

int MPI_Startall(int count, MPI_Request handles[]) {
  for (int i = 0; i < count; ++i) MPI_Start(&handles[i]);
  return MPI_SUCCESS;
}

int MPI_Sendrecv(const void* send_data, int send_count, MPI_Datatype send_type, int to,
                 int send_tag, void* data, int count, MPI_Datatype type, int from, int tag,
                 MPI_Comm comm, MPI_Status* status) {
  Request send =
      make_request(RequestKind::send, send_data, send_count, send_type, to, send_tag, comm);
  Request receive = make_request(RequestKind::receive, data, count, type, from, tag, comm);
  start(send);  // which copies the data, so the two buffers may be one
  start(receive);
  complete(receive, status);
  complete(send, MPI_STATUS_IGNORE);
  return MPI_SUCCESS;
}

int MPI_Sendrecv_replace(void* data, int count, MPI_Datatype type, int to, int send_tag, int from,
                         int tag, MPI_Comm comm, MPI_Status* status) {
  return MPI_Sendrecv(data, count, type, to, send_tag, data, count, type, from, tag, comm, status);
}

int MPI_Wait(MPI_Request* handle, MPI_Status* status) {
  enter_call();
  if (Request* request = active_request(*handle)) {
    complete(*request, status);
    if (!request->persistent) MPI_Request_free(handle);
  } else if (status != MPI_STATUS_IGNORE) {
    *status = {.MPI_SOURCE = MPI_ANY_SOURCE, .MPI_TAG = MPI_ANY_TAG};
  }
  return MPI_SUCCESS;
}

int MPI_Waitall(int count, MPI_Request handles[], MPI_Status* statuses) {
  for (int i = 0; i < count; ++i) MPI_Wait(&handles[i], status_at(statuses, i));
  return MPI_SUCCESS;
}

int MPI_Waitany(int count, MPI_Request handles[], int* index, MPI_Status* status) {
  enter_call();
  *index = first_finished(count, handles);
  if (*index == MPI_UNDEFINED) return MPI_SUCCESS;
  while (!active_request(handles[*index])->done) {
    block([&] { return describe(*active_request(handles[*index])); });
    *index = first_finished(count, handles);
  }
  await_turn(active_request(handles[*index])->done_at);
  *index = first_finished(count, handles);
  return MPI_Wait(&handles[*index], status);
}

int MPI_Waitsome(int count, MPI_Request handles[], int* finished, int indices[],
                 MPI_Status statuses[]) {
  MPI_Waitany(count, handles, &indices[0], status_at(statuses, 0));
  *finished = indices[0] == MPI_UNDEFINED ? MPI_UNDEFINED : 1;
  for (int i = 0; i < count; ++i) {
    if (!active_request(handles[i]) || !finished_by_now(handles[i])) continue;
    indices[*finished] = i;
    MPI_Wait(&handles[i], status_at(statuses, (*finished)++));
  }
  return MPI_SUCCESS;
}

int MPI_Test(MPI_Request* handle, int* flag, MPI_Status* status) {
  return MPI_Testall(1, handle, flag, status);
}

int MPI_Testall(int count, MPI_Request handles[], int* flag, MPI_Status statuses[]) {
  poll();
  *flag = std::all_of(handles, handles + count, finished_by_now);
  return *flag != 0 ? MPI_Waitall(count, handles, statuses) : MPI_SUCCESS;
}

int MPI_Testany(int count, MPI_Request handles[], int* index, int* flag, MPI_Status* status) {
  poll();
  *index = first_finished(count, handles);
  *flag = *index == MPI_UNDEFINED || finished_by_now(handles[*index]);
  if (*flag == 0) *index = MPI_UNDEFINED;
  return *index == MPI_UNDEFINED ? MPI_SUCCESS : MPI_Wait(&handles[*index], status);
}

int MPI_Request_free(MPI_Request* handle) {
  const Request& request = requests.at(*handle);
  if (!request.active || request.done)
    requests.remove(number_of(*handle));  // else it is still matched
  *handle = MPI_REQUEST_NULL;
  return MPI_SUCCESS;
}

int MPI_Probe(int from, int tag, MPI_Comm comm, MPI_Status* status) {
  const Request pattern = make_request(RequestKind::receive, nullptr, 0, MPI_BYTE, from, tag, comm);
  if (from == MPI_PROC_NULL) return blocking(pattern, status);
  if (from != MPI_ANY_SOURCE) pattern.address.communicator->group->world_rank(from);
  for (bool settled = false; !settled;) {
    while (!peek(pattern.address)) block([&] { return describe(pattern); });
    await_turn(peek(pattern.address)->arrival);
    settled = peek(pattern.address).has_value();  // unless a posted wildcard took it meanwhile
  }
  const Peek first = *peek(pattern.address);
  self().clock = std::max(self().clock, first.arrival);
  if (status != MPI_STATUS_IGNORE) *status = first.status;
  return MPI_SUCCESS;
}

int MPI_Iprobe(int from, int tag, MPI_Comm comm, int* flag, MPI_Status* status) {
  poll();
  const std::optional<Peek> first = peek({&communicator_of(comm), from, tag});
  *flag = from == MPI_PROC_NULL || (first && first->arrival <= self().clock);
  return *flag != 0 ? MPI_Probe(from, tag, comm, status) : MPI_SUCCESS;
}

int MPI_Get_count(const MPI_Status* status, MPI_Datatype type, int* count) {
  const std::size_t size = std::max<std::int64_t>(datatype_of(type)->size, 1);
  *count = status->_ucount % size == 0 ? static_cast<int>(status->_ucount / size) : MPI_UNDEFINED;
  return MPI_SUCCESS;
}
