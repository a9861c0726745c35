// Independent items of work, on the threads of this process.
#pragma once

#include <cstddef>
#include <functional>

namespace lanewise::jobs {

// The cores that this process may run on.
unsigned usable_cores();

// Calls work(0) to work(count - 1), each once, on up to `threads` threads (0: one for each core).
// Items start in order. After one has thrown no more start, and the exception of the lowest index
// is thrown again here, so the outcome does not depend on the number of threads.
//
// These are threads of their own and not oneTBB's, because items wait for compilers.
void for_each_index(std::size_t count, unsigned threads,
                    const std::function<void(std::size_t)>& work);

}  // namespace lanewise::jobs
