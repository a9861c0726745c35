// Independent items of work, shared between the ranks that mpirun started, or else done by this
// process alone. Every rank runs the same code, and calls the same functions in the same order:
//
//   return jobs::on_all_ranks([&](jobs::Ranks& ranks) {
//     const std::vector<std::string> results = ranks.map(items.size(), threads, work);
//     if (ranks.is_leader()) print(results);
//     return 0;
//   });
#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <vector>

#include "jobs/link.hpp"

namespace lanewise::jobs {

class Ranks {
 public:
  using Work = std::function<std::string(std::size_t index)>;
  using Progress = std::function<void(std::size_t index, const std::string& result)>;

  // Without a link this process is alone.
  explicit Ranks(Link* link = nullptr) : link_(link) {}

  int size() const { return link_ != nullptr ? link_->size() : 1; }
  bool is_leader() const { return link_ == nullptr || link_->rank() == 0; }

  // Every rank gets all the results, in order. Each item goes to whichever thread of whichever rank
  // is free; `threads` is for each rank, and 0 shares out the machine's cores. The leader alone
  // calls `progress`, as each item ends and one call at a time. If an item throws, so does this, on
  // every rank.
  //
  // `subject` is a digest of the work. Ranks that differ in it, or in `count`, are an InputError.
  std::vector<std::string> map(std::size_t count, unsigned threads, const Work& work,
                               const Progress& progress = {}, const std::string& subject = {});

  // Runs a whole command. However many ranks fail, the leader alone throws, so the message is
  // printed once; the others return 0, and mpirun passes on the leader's status.
  int run(const std::function<int(Ranks&)>& command);

 private:
  class Dispatcher;

  std::vector<std::string> lead(Dispatcher& dispatcher, unsigned threads, const Work& work);
  std::vector<std::string> follow(const std::string& subject, unsigned threads, const Work& work);

  Link* link_;
  std::vector<std::string> farewells_;  // from the ranks whose command has ended
};

// Ranks::run, with the ranks of mpirun if it started this process.
int on_all_ranks(const std::function<int(Ranks&)>& command);

}  // namespace lanewise::jobs
