// Communicators, and the meeting of their members that every collective call is built on.
#pragma once

#include <memory>
#include <span>
#include <unordered_map>

#include "mpi/runtime/handles.hpp"

namespace lanewise::mpi::runtime {

class Group {
 public:
  explicit Group(std::vector<std::uint32_t> members);

  int size() const { return static_cast<int>(members_.size()); }
  const std::vector<std::uint32_t>& members() const { return members_; }
  int world_rank(int rank) const;     // a misuse if there is no such rank
  int rank_of(int world_rank) const;  // MPI_UNDEFINED for a stranger

 private:
  std::vector<std::uint32_t> members_;
  std::unordered_map<std::uint32_t, int> ranks_;
};

// One rank's arrival at a collective call. Calls add what they need by deriving from it.
struct Arrival {
  CollectiveKind kind;
  int root = 0;
  std::uint32_t site = current_site();
  int rank = self().number;
  std::size_t event = 0;
  bool released = false;
};

// One object, shared by its members.
struct Communicator {
  int size() const { return group->size(); }
  int my_rank() const { return group->rank_of(self().number); }

  std::shared_ptr<const Group> group;
  std::uint32_t number = 0;
  std::vector<int> dimensions;  // of a Cartesian one
  std::vector<int> periods;
  bool is_cartesian = false;
  std::vector<Arrival*> arrivals;
  int arrived = 0;
  const Arrival* first_arrival = nullptr;
};

Communicator& communicator_of(MPI_Comm handle);

// Waits for all members. The last to come runs `act` for all: it moves the data and fills in the
// sizes of the trace's record.
void meet(Communicator& communicator, Arrival& arrival,
          const std::function<void(std::span<Arrival* const>, Collective&)>& act);

// MPI_Comm_split, which the other ways of making a communicator come down to.
MPI_Comm split(MPI_Comm parent, int color, int key);

}  // namespace lanewise::mpi::runtime
