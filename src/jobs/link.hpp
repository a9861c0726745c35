// Messages between the processes that mpirun started. All that Lanewise's own work needs of MPI.
#pragma once

#include <optional>
#include <string>

namespace lanewise::jobs {

// For one thread at a time. Messages from one sender arrive in order. Nothing here waits, since
// MPI would spin on a core that has work to do.
class Link {
 public:
  struct Message {
    int sender = 0;
    std::string bytes;
  };

  virtual ~Link() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;
  virtual void send(int receiver, std::string bytes) = 0;
  virtual std::optional<Message> poll() = 0;

  // Every rank calls this last. mpirun ends them all if one exits without it.
  virtual void close() = 0;
};

}  // namespace lanewise::jobs

// What the library in mpi_link/ exports. Null if that MPI cannot be called from several threads.
extern "C" [[gnu::visibility("default")]] lanewise::jobs::Link* lanewise_open_link();
