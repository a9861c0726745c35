#include "mpi/runtime/communicator.hpp"

#include <algorithm>
#include <bit>
#include <map>
#include <numeric>

namespace lanewise::mpi::runtime {
namespace {

// Numbered as in Open MPI's mpif.h.
constexpr int kWorld = 0;
constexpr int kSelf = 1;
constexpr int kNull = 2;
constexpr int kEmptyGroup = 1;

using SharedGroup = std::shared_ptr<const Group>;

Table<Communicator> communicators("communicator", kNull + 1);
Table<SharedGroup> groups = [] {
  Table<SharedGroup> table("group", kEmptyGroup + 1);
  table.define(kEmptyGroup, std::make_shared<Group>(std::vector<std::uint32_t>()));
  return table;
}();

int add_communicator(std::vector<std::uint32_t> members) {
  Communicator communicator;
  communicator.number = static_cast<std::uint32_t>(world.trace.communicators.size());
  world.trace.communicators.push_back(members);
  communicator.arrivals.resize(members.size());
  communicator.group = std::make_shared<Group>(std::move(members));
  return communicators.add(std::move(communicator));
}

int add_world() {
  std::vector<std::uint32_t> members(world.ranks.size());
  std::iota(members.begin(), members.end(), 0);
  return add_communicator(std::move(members));
}

void check_agreement(const Arrival& first, const Arrival& mine) {
  if (first.kind == mine.kind && first.root == mine.root) return;
  const bool same_call = first.kind == mine.kind;
  const auto witness = [&](const Arrival& arrival, const char* verb) {
    return Failure::Witness{static_cast<std::uint32_t>(arrival.rank), arrival.site,
                            same_call ? "names root " + std::to_string(arrival.root) : verb};
  };
  world.trace.failure =
      Failure{same_call ? Failure::Kind::misuse : Failure::Kind::deadlock,
              {witness(first, "waits in this collective"), witness(mine, "is in a different one")}};
  enter_call();
}

MPI_Group publish(std::vector<std::uint32_t> members) {
  if (members.empty()) return MPI_GROUP_EMPTY;
  return handle_of<MPI_Group>(groups.add(std::make_shared<Group>(std::move(members))));
}

}  // namespace

Group::Group(std::vector<std::uint32_t> members) : members_(std::move(members)) {
  for (int rank = 0; rank < size(); ++rank) ranks_.emplace(members_[rank], rank);
}

int Group::world_rank(int rank) const {
  if (rank < 0 || rank >= size()) {
    misuse("there is no rank " + std::to_string(rank) + " among " + std::to_string(size()));
  }
  return static_cast<int>(members_[rank]);
}

int Group::rank_of(int world_rank) const {
  const auto found = ranks_.find(world_rank);
  return found == ranks_.end() ? MPI_UNDEFINED : found->second;
}

Communicator& communicator_of(MPI_Comm handle) {
  enter_call();
  static const int everyone = add_world();
  static std::map<std::uint32_t, int> selves;
  const int number = number_of(handle);
  if (number != kSelf) return communicators.at(number == kWorld ? everyone : number);
  const auto rank = static_cast<std::uint32_t>(self().number);
  if (!selves.contains(rank)) selves[rank] = add_communicator({rank});
  return communicators.at(selves[rank]);
}

void meet(Communicator& communicator, Arrival& arrival,
          const std::function<void(std::span<Arrival* const>, Collective&)>& act) {
  communicator.group->world_rank(arrival.root);
  if (communicator.arrived == 0) communicator.first_arrival = &arrival;
  check_agreement(*communicator.first_arrival, arrival);
  arrival.event = record(Event::Kind::collective, 0);
  communicator.arrivals[communicator.my_rank()] = &arrival;
  ++world.progress;
  if (++communicator.arrived < communicator.size()) {
    const auto reason = [&] {
      const auto absent =
          std::ranges::find(communicator.arrivals, nullptr) - communicator.arrivals.begin();
      return "waits for rank " + std::to_string(communicator.group->members()[absent]) + " to join";
    };
    while (!arrival.released) block(reason);
    enter_call();
    return;
  }

  Collective collective{arrival.kind, communicator.number,
                        static_cast<std::uint32_t>(arrival.root)};
  act(communicator.arrivals, collective);
  double latest = 0;
  for (const Arrival* member : communicator.arrivals)
    latest = std::max(latest, world.ranks[member->rank].clock);
  const double steps = static_cast<double>(std::bit_width(communicator.arrivals.size() - 1));
  latest += steps * (world.settings.latency +
                     static_cast<double>(collective.bytes) * world.settings.seconds_per_byte);
  for (Arrival*& member : communicator.arrivals) {
    world.trace.ranks[member->rank].events[member->event].subject =
        static_cast<std::uint32_t>(world.trace.collectives.size());
    world.ranks[member->rank].clock = latest;
    member->released = true;
    wake(member->rank);
    member = nullptr;
  }
  communicator.arrived = 0;
  world.trace.collectives.push_back(std::move(collective));
  enter_call();
}

MPI_Comm split(MPI_Comm parent, int color, int key) {
  struct Choice : Arrival {
    int color;
    int key;
    MPI_Comm result = MPI_COMM_NULL;
  };
  Choice mine{{CollectiveKind::new_communicator}, color, key};
  meet(communicator_of(parent), mine, [](std::span<Arrival* const> all, Collective& collective) {
    collective.bytes = 2 * sizeof(int);
    std::map<int, std::vector<Choice*>> by_color;
    for (Arrival* arrival : all)
      by_color[static_cast<Choice*>(arrival)->color].push_back(static_cast<Choice*>(arrival));
    by_color.erase(MPI_UNDEFINED);
    for (auto& [ignored, choices] : by_color) {
      std::ranges::stable_sort(choices, {}, &Choice::key);
      std::vector<std::uint32_t> members;
      for (const Choice* choice : choices) members.push_back(choice->rank);
      const int number = add_communicator(std::move(members));
      for (Choice* choice : choices) choice->result = handle_of<MPI_Comm>(number);
    }
  });
  return mine.result;
}

}  // namespace lanewise::mpi::runtime

using namespace lanewise::mpi::runtime;

ompi_predefined_communicator_t ompi_mpi_comm_world{{kWorld}};
ompi_predefined_communicator_t ompi_mpi_comm_self{{kSelf}};
ompi_predefined_communicator_t ompi_mpi_comm_null{{kNull}};
ompi_predefined_group_t ompi_mpi_group_null{{0}};
ompi_predefined_group_t ompi_mpi_group_empty{{kEmptyGroup}};

MPI_Fint MPI_Comm_c2f(MPI_Comm comm) { return number_of(comm); }

MPI_Comm MPI_Comm_f2c(MPI_Fint comm) {
  if (comm == kWorld) return MPI_COMM_WORLD;
  if (comm == kSelf) return MPI_COMM_SELF;
  return comm == kNull ? MPI_COMM_NULL : handle_of<MPI_Comm>(comm);
}

int MPI_Comm_rank(MPI_Comm comm, int* rank) {
  *rank = communicator_of(comm).my_rank();
  return MPI_SUCCESS;
}

int MPI_Comm_size(MPI_Comm comm, int* size) {
  *size = communicator_of(comm).size();
  return MPI_SUCCESS;
}

int MPI_Comm_split(MPI_Comm comm, int color, int key, MPI_Comm* result) {
  *result = split(comm, color, key);
  return MPI_SUCCESS;
}

int MPI_Comm_split_type(MPI_Comm comm, int type, int key, MPI_Info, MPI_Comm* result) {
  if (type != MPI_COMM_TYPE_SHARED && type != MPI_UNDEFINED) {
    fail(lanewise::mpi::Failure::Kind::unsupported,
         "split by a type other than MPI_COMM_TYPE_SHARED");
  }
  return MPI_Comm_split(comm, type == MPI_UNDEFINED ? type : node_of(self().number), key, result);
}

int MPI_Comm_dup(MPI_Comm comm, MPI_Comm* result) {
  const Communicator& original = communicator_of(comm);
  *result = split(comm, 0, 0);
  Communicator& copy = communicator_of(*result);
  copy.is_cartesian = original.is_cartesian;
  copy.dimensions = original.dimensions;
  copy.periods = original.periods;
  return MPI_SUCCESS;
}

int MPI_Comm_create(MPI_Comm comm, MPI_Group handle, MPI_Comm* result) {
  const Group& group = *groups.at(handle);
  const int rank = group.rank_of(self().number);
  return MPI_Comm_split(comm, rank == MPI_UNDEFINED ? rank : group.world_rank(0), rank, result);
}

int MPI_Comm_free(MPI_Comm* comm) {
  communicator_of(*comm);  // the object stays, for the other members
  *comm = MPI_COMM_NULL;
  return MPI_SUCCESS;
}

int MPI_Comm_group(MPI_Comm comm, MPI_Group* group) {
  *group = handle_of<MPI_Group>(groups.add(communicator_of(comm).group));
  return MPI_SUCCESS;
}

int MPI_Group_incl(MPI_Group group, int count, const int ranks[], MPI_Group* result) {
  std::vector<std::uint32_t> members(std::max(count, 0));
  for (int i = 0; i < count; ++i) members[i] = groups.at(group)->world_rank(ranks[i]);
  *result = publish(std::move(members));
  return MPI_SUCCESS;
}

int MPI_Group_excl(MPI_Group group, int count, const int ranks[], MPI_Group* result) {
  std::vector<std::uint32_t> members = groups.at(group)->members();
  for (int i = 0; i < count; ++i)
    std::erase(members, static_cast<std::uint32_t>(groups.at(group)->world_rank(ranks[i])));
  *result = publish(std::move(members));
  return MPI_SUCCESS;
}

int MPI_Group_rank(MPI_Group group, int* rank) {
  *rank = groups.at(group)->rank_of(self().number);
  return MPI_SUCCESS;
}

int MPI_Group_size(MPI_Group group, int* size) {
  *size = groups.at(group)->size();
  return MPI_SUCCESS;
}

int MPI_Group_translate_ranks(MPI_Group from, int count, const int ranks[], MPI_Group to,
                              int result[]) {
  for (int i = 0; i < count; ++i) {
    result[i] = ranks[i] == MPI_PROC_NULL
                    ? MPI_PROC_NULL
                    : groups.at(to)->rank_of(groups.at(from)->world_rank(ranks[i]));
  }
  return MPI_SUCCESS;
}

int MPI_Group_free(MPI_Group* group) {
  groups.remove(number_of(*group));
  *group = MPI_GROUP_NULL;
  return MPI_SUCCESS;
}
