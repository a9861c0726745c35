#include "similarity/parallel.hpp"

#include <tbb/info.h>
#include <tbb/parallel_for.h>
#include <tbb/task_arena.h>

#include <algorithm>

namespace lanewise::similarity {

void parallel_for(std::size_t count, const std::function<void(std::size_t)>& body) {
  tbb::parallel_for(std::size_t{0}, count, body);
}

void with_threads(unsigned threads, const std::function<void()>& work) {
  const unsigned cores = tbb::info::default_concurrency();
  tbb::task_arena(static_cast<int>(threads == 0 ? cores : std::min(threads, cores))).execute(work);
}

}  // namespace lanewise::similarity
