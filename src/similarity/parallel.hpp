// The parallel loop of this folder, which keeps oneTBB's headers in one file.
#pragma once

#include <cstddef>
#include <functional>

namespace lanewise::similarity {

// Calls `body` for each index below `count`. An exception stops the loop and is passed on.
void parallel_for(std::size_t count, const std::function<void(std::size_t)>& body);

// Runs `work` with its parallel loops on at most this many threads; 0 means all cores.
void with_threads(unsigned threads, const std::function<void()>& work);

}  // namespace lanewise::similarity
