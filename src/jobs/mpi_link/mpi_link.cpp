// A Link over MPI_COMM_WORLD. MPI's default error handler ends the job, so no call is checked.
#include <mpi.h>

#include <list>
#include <utility>

#include "jobs/link.hpp"

namespace lanewise::jobs {
namespace {

class MpiLink final : public Link {
 public:
  MpiLink() {
    MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
    MPI_Comm_size(MPI_COMM_WORLD, &size_);
  }

  int rank() const override { return rank_; }
  int size() const override { return size_; }

  void send(int receiver, std::string bytes) override {
    Sending& sending = sendings_.emplace_back(Sending{std::move(bytes)});
    MPI_Isend(sending.bytes.data(), static_cast<int>(sending.bytes.size()), MPI_CHAR, receiver, 0,
              MPI_COMM_WORLD, &sending.request);
  }

  std::optional<Message> poll() override {
    sendings_.remove_if([](Sending& sending) {
      int done = 0;
      MPI_Test(&sending.request, &done, MPI_STATUS_IGNORE);
      return done != 0;
    });
    int waiting = 0;
    MPI_Status status;
    MPI_Iprobe(MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &waiting, &status);
    if (waiting == 0) return std::nullopt;
    int length = 0;
    MPI_Get_count(&status, MPI_CHAR, &length);
    Message message{status.MPI_SOURCE, std::string(length, '\0')};
    MPI_Recv(message.bytes.data(), length, MPI_CHAR, message.sender, 0, MPI_COMM_WORLD,
             MPI_STATUS_IGNORE);
    return message;
  }

  void close() override {
    for (Sending& sending : sendings_) MPI_Wait(&sending.request, MPI_STATUS_IGNORE);
    MPI_Finalize();
  }

 private:
  struct Sending {
    std::string bytes;
    MPI_Request request = MPI_REQUEST_NULL;
  };

  int rank_ = 0;
  int size_ = 1;
  std::list<Sending> sendings_;
};

}  // namespace
}  // namespace lanewise::jobs

lanewise::jobs::Link* lanewise_open_link() {
  int provided = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &provided);
  return provided >= MPI_THREAD_SERIALIZED ? new lanewise::jobs::MpiLink : nullptr;
}
