#include "jobs/parallel.hpp"

#include <sched.h>

#include <algorithm>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

namespace lanewise::jobs {

unsigned usable_cores() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

void for_each_index(std::size_t count, unsigned threads,
                    const std::function<void(std::size_t)>& work) {
  std::mutex mutex;
  std::size_t next = 0;
  std::size_t first_failed = count;
  std::exception_ptr failure;
  const auto take_items = [&] {
    for (std::unique_lock lock(mutex); next < count && !failure;) {
      const std::size_t index = next++;
      lock.unlock();
      std::exception_ptr thrown;
      try {
        work(index);
      } catch (...) {
        thrown = std::current_exception();
      }
      lock.lock();
      if (thrown && index < first_failed) {
        first_failed = index;
        failure = thrown;
      }
    }
  };
  {
    std::vector<std::jthread> helpers;
    const std::size_t wanted =
        std::min<std::size_t>(count, threads != 0 ? threads : usable_cores());
    while (helpers.size() + 1 < wanted) helpers.emplace_back(take_items);
    take_items();
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace lanewise::jobs
