// The collective calls. Sizes always go into the trace; data moves only to ranks that need it.
#include <algorithm>
#include <numeric>

#include "mpi/runtime/communicator.hpp"
#include "mpi/runtime/datatype.hpp"

using namespace lanewise::mpi;
using namespace lanewise::mpi::runtime;
using Kind = CollectiveKind;

namespace {

// A buffer with a block for each rank: all the same one, equal ones in a row, or as listed.
struct Blocks {
  Buffer first;
  bool in_a_row = false;
  const int* counts = nullptr;
  const int* offsets = nullptr;

  Buffer at(int rank) const {
    if (counts) return first.slice(offsets[rank], counts[rank]);
    return in_a_row ? first.slice(rank * first.count, first.count) : first;
  }
};

Blocks single(const void* start, int count, MPI_Datatype type) {
  return start == MPI_IN_PLACE ? Blocks() : Blocks{Buffer(start, count, type)};
}
Blocks row(const void* start, int count, MPI_Datatype type) {
  return {Buffer(start, count, type), true};
}
Blocks listed(const void* start, const int* counts, const int* offsets, MPI_Datatype type) {
  return {Buffer(start, 0, type), false, counts, offsets};
}

struct Party : Arrival {
  Blocks send;
  Blocks receive;
  bool holds_data = send_holds_data();
  bool needs_data = receive_needs_data();
};

Party& party(std::span<Arrival* const> all, int rank) { return *static_cast<Party*>(all[rank]); }

bool has_data(const Party& sender) {
  if (!sender.holds_data) report_missing_data(sender.rank, sender.site);
  return sender.holds_data;
}

// Moves blocks between pairs of ranks. All are read before any is written, for MPI_IN_PLACE.
class Exchange {
 public:
  explicit Exchange(std::span<Arrival* const> all) : all_(all) {}

  // Returns the bytes of the block.
  std::uint64_t add(int from, int to) {
    const Party& sender = party(all_, from);
    const Party& receiver = party(all_, to);
    const Buffer source = sender.send.at(to);
    const Buffer target = receiver.receive.at(from);
    if (!source.type || !target.type) return std::max(source.bytes(), target.bytes());  // in place
    if (source.bytes() > target.bytes()) {
      misuse("rank " + std::to_string(sender.rank) + " sends " + std::to_string(source.bytes()) +
             " bytes, and rank " + std::to_string(receiver.rank) + " has room for " +
             std::to_string(target.bytes()));
    }
    if (receiver.needs_data && source.bytes() > 0 && has_data(sender))
      moves_.emplace_back(target, source.pack());
    return source.bytes();
  }

  void deliver() {
    for (const auto& [target, data] : moves_) target.unpack(data);
    moves_.clear();
  }

 private:
  std::span<Arrival* const> all_;
  std::vector<std::pair<Buffer, std::vector<char>>> moves_;
};

// Gather, scatter and broadcast.
int rooted(Party mine, MPI_Comm comm) {
  meet(communicator_of(comm), mine, [](std::span<Arrival* const> all, Collective& collective) {
    const bool gathers = collective.kind == Kind::gather || collective.kind == Kind::gatherv;
    const bool varies = collective.kind == Kind::gatherv || collective.kind == Kind::scatterv;
    const int root = static_cast<int>(collective.root);
    Exchange exchange(all);
    for (int rank = 0; rank < std::ssize(all); ++rank) {
      collective.bytes = gathers ? exchange.add(rank, root) : exchange.add(root, rank);
      if (varies) collective.sizes.push_back(collective.bytes);
      exchange.deliver();
    }
  });
  return MPI_SUCCESS;
}

// Allgather and alltoall.
int among_all(Party mine, MPI_Comm comm) {
  meet(communicator_of(comm), mine, [](std::span<Arrival* const> all, Collective& collective) {
    const int size = static_cast<int>(all.size());
    const bool gathers = collective.kind == Kind::allgather || collective.kind == Kind::allgatherv;
    Exchange exchange(all);
    for (int to = 0; to < size; ++to) {
      const bool every_pair = collective.kind == Kind::alltoallv || party(all, to).needs_data;
      for (int from = 0; from < size && (every_pair || to == 0); ++from) {
        collective.bytes = exchange.add(from, to);
        if (collective.kind == Kind::allgatherv && to == 0)
          collective.sizes.push_back(collective.bytes);
        if (collective.kind == Kind::alltoallv && collective.bytes > 0) {
          collective.transfers.push_back(
              {static_cast<std::uint32_t>(from), static_cast<std::uint32_t>(to), collective.bytes});
        }
      }
      if (gathers) exchange.deliver();
    }
    exchange.deliver();
  });
  return MPI_SUCCESS;
}

// The running result of a reduction, laid out as its datatype says.
class Accumulator {
 public:
  Accumulator(Buffer shape, MPI_Datatype type, MPI_Op op)
      : shape_(std::move(shape)), type_(type), op_(op) {}

  void add(const Buffer& operand) {
    std::vector<char> next(shape_.count * shape_.type->extent + shape_.type->size);
    view(next).unpack(operand.pack());
    if (!value_.empty())
      reduce(op_, type_, view(value_).start, view(next).start, static_cast<int>(shape_.count));
    value_ = std::move(next);
  }

  void copy_to(const Buffer& target, std::int64_t first = 0) {
    if (!value_.empty() && target.type)
      target.unpack(view(value_).slice(first, target.count).pack());
  }

 private:
  Buffer view(std::vector<char>& storage) const {
    Buffer buffer = shape_;
    buffer.start = storage.data() - shape_.type->lower_bound;
    return buffer;
  }

  Buffer shape_;
  MPI_Datatype type_;
  MPI_Op op_;
  std::vector<char> value_;
};

enum class Result : std::uint8_t { total, prefix, exclusive_prefix, share };

int reduction(Party mine, MPI_Datatype type, MPI_Op op, MPI_Comm comm, Result result) {
  meet(communicator_of(comm), mine, [&](std::span<Arrival* const> all, Collective& collective) {
    const int size = static_cast<int>(all.size());
    collective.bytes = mine.send.first.bytes();
    bool needed = false;
    for (int rank = 0; rank < size; ++rank) {
      const Party& member = party(all, rank);
      if (member.send.first.bytes() != collective.bytes)
        misuse("the ranks reduce different amounts of data");
      if (result == Result::share) collective.sizes.push_back(member.receive.first.bytes());
      needed |= member.needs_data && member.receive.first.type;
    }
    if (!needed || collective.bytes == 0) return;

    Accumulator sum(mine.send.first, type, op);
    const auto give = [&](const Party& member, std::int64_t first) {
      if (member.needs_data) sum.copy_to(member.receive.first, first);
    };
    for (int rank = 0; rank < size; ++rank) {
      const Party& member = party(all, rank);
      std::optional<Accumulator> before;
      if (result == Result::exclusive_prefix && member.needs_data) before = sum;
      if (has_data(member)) sum.add(member.send.first);
      if (before) before->copy_to(member.receive.first);
      if (result == Result::prefix) give(member, 0);
    }
    std::int64_t first = 0;
    for (int rank = 0; rank < size && (result == Result::total || result == Result::share);
         ++rank) {
      give(party(all, rank), first);
      if (result == Result::share) first += party(all, rank).receive.first.count;
    }
  });
  return MPI_SUCCESS;
}

Party reducer(Kind kind, const void* send, void* receive, int count, MPI_Datatype type) {
  return {{kind},
          single(send == MPI_IN_PLACE ? receive : send, count, type),
          single(receive, count, type)};
}

bool is_root(int root, MPI_Comm comm) { return communicator_of(comm).my_rank() == root; }

int allgather(Kind kind, const Blocks& send, const Blocks& receive, MPI_Comm comm) {
  const Blocks own = send.first.type ? send : Blocks{receive.at(communicator_of(comm).my_rank())};
  return among_all({{kind}, own, receive}, comm);
}

}  // namespace

int MPI_Barrier(MPI_Comm comm) {
  Arrival mine{Kind::barrier};
  meet(communicator_of(comm), mine, [](std::span<Arrival* const>, Collective&) {});
  return MPI_SUCCESS;
}

int MPI_Bcast(void* data, int count, MPI_Datatype type, int root, MPI_Comm comm) {
  const Blocks buffer = single(data, count, type);
  return rooted({{Kind::bcast, root}, buffer, is_root(root, comm) ? Blocks() : buffer}, comm);
}

int MPI_Gather(const void* send, int send_count, MPI_Datatype send_type, void* receive, int count,
               MPI_Datatype type, int root, MPI_Comm comm) {
  const Blocks target = is_root(root, comm) ? row(receive, count, type) : Blocks();
  return rooted({{Kind::gather, root}, single(send, send_count, send_type), target}, comm);
}

int MPI_Gatherv(const void* send, int send_count, MPI_Datatype send_type, void* receive,
                const int counts[], const int offsets[], MPI_Datatype type, int root,
                MPI_Comm comm) {
  const Blocks target = is_root(root, comm) ? listed(receive, counts, offsets, type) : Blocks();
  return rooted({{Kind::gatherv, root}, single(send, send_count, send_type), target}, comm);
}

int MPI_Scatter(const void* send, int send_count, MPI_Datatype send_type, void* receive, int count,
                MPI_Datatype type, int root, MPI_Comm comm) {
  const Blocks source = is_root(root, comm) ? row(send, send_count, send_type) : Blocks();
  return rooted({{Kind::scatter, root}, source, single(receive, count, type)}, comm);
}

int MPI_Scatterv(const void* send, const int counts[], const int offsets[], MPI_Datatype send_type,
                 void* receive, int count, MPI_Datatype type, int root, MPI_Comm comm) {
  const Blocks source = is_root(root, comm) ? listed(send, counts, offsets, send_type) : Blocks();
  return rooted({{Kind::scatterv, root}, source, single(receive, count, type)}, comm);
}

int MPI_Allgather(const void* send, int send_count, MPI_Datatype send_type, void* receive,
                  int count, MPI_Datatype type, MPI_Comm comm) {
  return allgather(Kind::allgather, single(send, send_count, send_type), row(receive, count, type),
                   comm);
}

int MPI_Allgatherv(const void* send, int send_count, MPI_Datatype send_type, void* receive,
                   const int counts[], const int offsets[], MPI_Datatype type, MPI_Comm comm) {
  return allgather(Kind::allgatherv, single(send, send_count, send_type),
                   listed(receive, counts, offsets, type), comm);
}

int MPI_Alltoall(const void* send, int send_count, MPI_Datatype send_type, void* receive, int count,
                 MPI_Datatype type, MPI_Comm comm) {
  const Blocks target = row(receive, count, type);
  return among_all(
      {{Kind::alltoall}, send == MPI_IN_PLACE ? target : row(send, send_count, send_type), target},
      comm);
}

int MPI_Alltoallv(const void* send, const int send_counts[], const int send_offsets[],
                  MPI_Datatype send_type, void* receive, const int counts[], const int offsets[],
                  MPI_Datatype type, MPI_Comm comm) {
  const Blocks target = listed(receive, counts, offsets, type);
  const Blocks source =
      send == MPI_IN_PLACE ? target : listed(send, send_counts, send_offsets, send_type);
  return among_all({{Kind::alltoallv}, source, target}, comm);
}

int MPI_Reduce(const void* send, void* receive, int count, MPI_Datatype type, MPI_Op op, int root,
               MPI_Comm comm) {
  Party mine = reducer(Kind::reduce, send, receive, count, type);
  mine.root = root;
  if (!is_root(root, comm)) mine.receive = Blocks();
  return reduction(mine, type, op, comm, Result::total);
}

int MPI_Allreduce(const void* send, void* receive, int count, MPI_Datatype type, MPI_Op op,
                  MPI_Comm comm) {
  return reduction(reducer(Kind::allreduce, send, receive, count, type), type, op, comm,
                   Result::total);
}

int MPI_Scan(const void* send, void* receive, int count, MPI_Datatype type, MPI_Op op,
             MPI_Comm comm) {
  return reduction(reducer(Kind::scan, send, receive, count, type), type, op, comm, Result::prefix);
}

int MPI_Exscan(const void* send, void* receive, int count, MPI_Datatype type, MPI_Op op,
               MPI_Comm comm) {
  return reduction(reducer(Kind::scan, send, receive, count, type), type, op, comm,
                   Result::exclusive_prefix);
}

int MPI_Reduce_scatter(const void* send, void* receive, const int counts[], MPI_Datatype type,
                       MPI_Op op, MPI_Comm comm) {
  const Communicator& communicator = communicator_of(comm);
  Party mine = reducer(Kind::reduce_scatter, send, receive,
                       std::accumulate(counts, counts + communicator.size(), 0), type);
  mine.receive = single(receive, counts[communicator.my_rank()], type);
  return reduction(mine, type, op, comm, Result::share);
}

int MPI_Reduce_scatter_block(const void* send, void* receive, int count, MPI_Datatype type,
                             MPI_Op op, MPI_Comm comm) {
  const std::vector<int> counts(communicator_of(comm).size(), count);
  return MPI_Reduce_scatter(send, receive, counts.data(), type, op, comm);
}
