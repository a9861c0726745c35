// The leader hands out items one at a time. A thread of another rank sends {"subject"}, with the
// "index" and the result or "failure" of its last item, and gets an index, or null when none is
// left. A rank whose threads are all done sends {"done"}, and in the end gets the results or a
// "failure". Last of all it sends {"farewell"}, with its command's "failure" if there was one.
#include "jobs/ranks.hpp"

#include <dlfcn.h>
#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <memory>
#include <mutex>
#include <thread>

#include "jobs/parallel.hpp"
#include "support/error.hpp"
#include "support/json.hpp"
#include "support/process.hpp"

namespace lanewise::jobs {
namespace {

constexpr int kLeader = 0;
constexpr std::chrono::milliseconds kPollingPause{2};

// A line of JSON, and then bytes that are passed on untouched.
struct Packet {
  Json head;
  std::string body;

  static Packet of(const std::string& bytes) {
    const std::size_t end = bytes.find('\n');
    return {Json::parse(std::string_view(bytes).substr(0, end)), bytes.substr(end + 1)};
  }
  std::string bytes() const { return head.dump(false) + '\n' + body; }
};

Link::Message receive(Link& link) {
  while (true) {
    if (std::optional<Link::Message> message = link.poll()) return *std::move(message);
    std::this_thread::sleep_for(kPollingPause);
  }
}

Json describe(const std::exception_ptr& failure) {
  try {
    std::rethrow_exception(failure);
  } catch (const InputError& error) {
    return Json::array({error.where().file, error.where().line, error.cause(), error.fix()});
  } catch (const std::exception& error) {
    return Json::array({error.what()});
  }
}

std::exception_ptr failure_from(const Json& described) {
  if (described.elements().size() == 1) {
    return std::make_exception_ptr(std::runtime_error(described.at(0).string()));
  }
  const Location where{described.at(0).string(),
                       static_cast<std::uint32_t>(described.at(1).count())};
  return std::make_exception_ptr(
      InputError(where, described.at(2).string(), described.at(3).string()));
}

std::exception_ptr disagreement() {
  return std::make_exception_ptr(
      InputError({}, "the ranks were not given the same work",
                 "give every node the same Lanewise, the same files and the same options"));
}

// As Open MPI or MPICH tells it; 1 under neither.
int launcher_count(const char* open_mpi, const char* mpich) {
  const char* value = std::getenv(open_mpi) != nullptr ? std::getenv(open_mpi) : std::getenv(mpich);
  return value != nullptr ? std::max(1, static_cast<int>(std::strtol(value, nullptr, 10))) : 1;
}

unsigned share_of_cores() {
  const unsigned neighbours = launcher_count("OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS");
  return std::clamp(std::thread::hardware_concurrency() / neighbours, 1U, usable_cores());
}

std::unique_ptr<Link> open_link(int expected_size) {
  const std::filesystem::path path = installation_root() / "lib/liblanewise_mpi_link.so";
  const std::string fix =
      "build Lanewise with the MPI that this mpirun belongs to, or run it alone";
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_GLOBAL);  // MPI's plug-ins need its symbols
  void* entry = library != nullptr ? dlsym(library, "lanewise_open_link") : nullptr;
  if (entry == nullptr) throw InputError({}, fmt::format("cannot use MPI: {}", dlerror()), fix);
  std::unique_ptr<Link> link(reinterpret_cast<decltype(&lanewise_open_link)>(entry)());
  if (!link) throw InputError({}, "this MPI does not allow threads", fix);
  if (link->size() != expected_size) {
    throw InputError(
        {}, fmt::format("{} ranks were started, and MPI sees {}", expected_size, link->size()),
        fix);
  }
  return link;
}

}  // namespace

// The leader's list of items. Safe to use from several threads.
class Ranks::Dispatcher {
 public:
  Dispatcher(std::size_t count, const Progress& progress, std::string subject)
      : results_(count), progress_(progress), subject_(std::move(subject)) {}

  std::optional<std::size_t> take() {
    const std::scoped_lock lock(mutex_);
    return next_ < results_.size() && !failure_ ? std::optional(next_++) : std::nullopt;
  }

  void finish(std::size_t index, std::string result) {
    const std::scoped_lock lock(mutex_);
    results_.at(index) = std::move(result);
    if (progress_) progress_(index, results_[index]);
  }

  void fail(std::size_t index, const std::exception_ptr& failure) {
    const std::scoped_lock lock(mutex_);
    if (failure_ && index >= first_failed_) return;
    first_failed_ = index;
    failure_ = failure;
  }

  // The answer to a thread of another rank.
  Json serve(Packet request) {
    if (request.head.at("subject").string() != subject_) {
      fail(0, disagreement());
    } else if (const Json* failure = request.head.find("failure")) {
      fail(request.head.at("index").count(), failure_from(*failure));
    } else if (const Json* index = request.head.find("index")) {
      finish(index->count(), std::move(request.body));
    }
    return take();
  }

  Packet outcome() const {
    if (failure_) return {Json::object({{"failure", describe(failure_)}})};
    Packet packet{Json::object({{"lengths", Json::array()}})};
    for (const std::string& result : results_) {
      packet.head["lengths"].push_back(result.size());
      packet.body += result;
    }
    return packet;
  }

  std::vector<std::string> results() {
    if (failure_) std::rethrow_exception(failure_);
    return std::move(results_);
  }

 private:
  std::mutex mutex_;
  std::vector<std::string> results_;
  const Progress& progress_;
  std::string subject_;
  std::size_t next_ = 0;
  std::size_t first_failed_ = 0;
  std::exception_ptr failure_;
};

std::vector<std::string> Ranks::map(std::size_t count, unsigned threads, const Work& work,
                                    const Progress& progress, const std::string& subject) {
  if (threads == 0) threads = share_of_cores();
  threads = std::clamp<std::size_t>(count, 1, threads);
  const std::string whole_subject = fmt::format("{} {}", count, subject);
  if (!is_leader()) return follow(whole_subject, threads, work);
  Dispatcher dispatcher(count, progress, whole_subject);
  return lead(dispatcher, threads, work);
}

std::vector<std::string> Ranks::lead(Dispatcher& dispatcher, unsigned threads, const Work& work) {
  std::vector<int> waiting;
  const auto serve_others = [&] {
    while (std::ssize(waiting) + std::ssize(farewells_) + 1 < size()) {
      const Link::Message message = receive(*link_);
      Packet packet = Packet::of(message.bytes);
      if (packet.head.find("farewell") != nullptr) {
        farewells_.push_back(message.bytes);
        const Json* failure = packet.head.find("failure");
        dispatcher.fail(0, failure != nullptr ? failure_from(*failure) : disagreement());
      } else if (packet.head.find("done") != nullptr) {
        waiting.push_back(message.sender);
      } else {
        link_->send(message.sender, Packet{dispatcher.serve(std::move(packet))}.bytes());
      }
    }
  };
  for_each_index(threads + 1, threads + 1, [&](std::size_t thread) {
    if (thread == 0) return serve_others();
    while (const std::optional<std::size_t> index = dispatcher.take()) {
      try {
        dispatcher.finish(*index, work(*index));
      } catch (...) {
        dispatcher.fail(*index, std::current_exception());
      }
    }
  });
  const std::string outcome = waiting.empty() ? "" : dispatcher.outcome().bytes();
  for (const int rank : waiting) link_->send(rank, outcome);
  return dispatcher.results();
}

std::vector<std::string> Ranks::follow(const std::string& subject, unsigned threads,
                                       const Work& work) {
  std::mutex mutex;
  const auto ask = [&](const Packet& request) {
    const std::scoped_lock lock(mutex);
    link_->send(kLeader, request.bytes());
    return Packet::of(receive(*link_).bytes);
  };
  for_each_index(threads, threads, [&](std::size_t) {
    Packet request{Json::object({{"subject", subject}})};
    for (Json index; !(index = ask(request).head).is_null();) {
      request = {Json::object({{"subject", subject}, {"index", index}})};
      try {
        request.body = work(index.count());
      } catch (...) {
        request.head["failure"] = describe(std::current_exception());
      }
    }
  });
  const Packet outcome = ask({Json::object({{"done", true}})});
  if (const Json* failure = outcome.head.find("failure")) {
    std::rethrow_exception(failure_from(*failure));
  }
  std::vector<std::string> results;
  std::size_t at = 0;
  for (const Json& length : outcome.head.at("lengths").elements()) {
    results.push_back(outcome.body.substr(at, length.count()));
    at += length.count();
  }
  return results;
}

int Ranks::run(const std::function<int(Ranks&)>& command) {
  if (link_ == nullptr) return command(*this);
  int status = 0;
  std::exception_ptr failure;
  try {
    status = command(*this);
  } catch (...) {
    failure = std::current_exception();
  }
  if (!is_leader()) {
    Packet farewell{Json::object({{"farewell", true}})};
    if (failure) farewell.head["failure"] = describe(failure);
    link_->send(kLeader, farewell.bytes());
    link_->close();
    return 0;
  }
  // A rank that still asks for work gets none, and is told why.
  while (std::ssize(farewells_) + 1 < size()) {
    const Link::Message message = receive(*link_);
    const Json head = Packet::of(message.bytes).head;
    if (head.find("farewell") != nullptr) {
      farewells_.push_back(message.bytes);
      continue;
    }
    if (!failure) failure = disagreement();
    const Json refusal = Json::object({{"failure", describe(failure)}});
    link_->send(message.sender, Packet{head.find("done") != nullptr ? refusal : Json()}.bytes());
  }
  link_->close();
  for (const std::string& farewell : farewells_) {
    const Json head = Packet::of(farewell).head;
    if (!failure && head.find("failure") != nullptr) failure = failure_from(head.at("failure"));
  }
  if (failure) std::rethrow_exception(failure);
  return status;
}

int on_all_ranks(const std::function<int(Ranks&)>& command) {
  const int size = launcher_count("OMPI_COMM_WORLD_SIZE", "PMI_SIZE");
  const std::unique_ptr<Link> link = size > 1 ? open_link(size) : nullptr;
  return Ranks(link.get()).run(command);
}

}  // namespace lanewise::jobs
