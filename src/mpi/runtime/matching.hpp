// Matches sends with receives by MPI's rules. A receive from any source takes the message that is
// first by the ranks' rough clocks, so that a pool of workers is fed as it would really be.
#pragma once

#include "mpi/runtime/communicator.hpp"
#include "mpi/runtime/datatype.hpp"

namespace lanewise::mpi::runtime {

// Whom a call talks to.
struct Address {
  const Communicator* communicator = nullptr;
  int peer = MPI_PROC_NULL;  // within the communicator
  int tag = 0;
};

struct Request {
  enum class Kind : std::uint8_t { send, synchronous_send, receive };
  Kind kind = Kind::send;
  Address address;
  Buffer buffer;
  bool carries_data = false;  // a send holds it, or a receive needs it
  std::uint32_t site = current_site();
  int owner = self().number;

  bool persistent = false;
  bool active = false;
  bool done = false;
  double done_at = 0;
  std::uint32_t message = kUnmatched;
  std::size_t event = 0;
  MPI_Status status{};
};

// The request must stay where it is until it is done.
void start(Request& request);

// For a deadlock's report: "waits for a message from rank 3 with tag 7".
std::string describe(const Request& request);

// The first message that a receive from `address` could take, if one is waiting.
struct Peek {
  MPI_Status status;
  double arrival;
};
std::optional<Peek> peek(const Address& address);

}  // namespace lanewise::mpi::runtime
