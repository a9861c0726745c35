// Thrust against the standard library, at sizes that take one block and many.
#include <thrust/copy.h>
#include <thrust/device_vector.h>
#include <thrust/reduce.h>
#include <thrust/scan.h>
#include <thrust/sort.h>

#include <algorithm>
#include <numeric>
#include <random>
#include <vector>

#include "../harness/check.cuh"

namespace {
using Host = std::vector<int>;
using Device = thrust::device_vector<int>;

struct IsMultipleOfThree {
  __host__ __device__ bool operator()(int value) const { return value % 3 == 0; }
};

struct ByLowBits {
  __host__ __device__ bool operator()(int left, int right) const {
    return (left & 255) < (right & 255);
  }
};

Host on_host(const Device& values) {
  Host result(values.size());
  thrust::copy(values.begin(), values.end(), result.begin());
  return result;
}

template <typename Body>
void for_each_size(int magnitude, Body body) {
  std::mt19937 random(1);
  for (const int size : {1, 1000, 300007}) {
    Host host(size);
    for (int& value : host) value = std::uniform_int_distribution(-magnitude, magnitude)(random);
    Device device(host.begin(), host.end());
    body(host, device);
  }
}
}  // namespace

CASE(radix_sort) {
  for_each_size(2000000000, [](Host& host, Device& device) {
    thrust::sort(device.begin(), device.end());
    std::sort(host.begin(), host.end());
    CHECK(on_host(device) == host);
  });
}

CASE(merge_sort) {
  for_each_size(1000000, [](Host& host, Device& device) {
    thrust::stable_sort(device.begin(), device.end(), ByLowBits());
    std::stable_sort(host.begin(), host.end(), ByLowBits());
    CHECK(on_host(device) == host);
  });
}

CASE(scan) {
  for_each_size(1000, [](Host& host, Device& device) {
    thrust::inclusive_scan(device.begin(), device.end(), device.begin());
    std::inclusive_scan(host.begin(), host.end(), host.begin());
    CHECK(on_host(device) == host);
  });
}

CASE(reduce) {
  for_each_size(1000, [](Host& host, Device& device) {
    CHECK_EQ(thrust::reduce(device.begin(), device.end(), 5),
             std::accumulate(host.begin(), host.end(), 5));
  });
}

CASE(copy_if) {
  for_each_size(1000, [](Host& host, Device& device) {
    Device kept = device;
    const auto end =
        thrust::copy_if(device.begin(), device.end(), kept.begin(), IsMultipleOfThree());
    Host actual = on_host(kept), expected;
    actual.resize(end - kept.begin());
    std::copy_if(host.begin(), host.end(), std::back_inserter(expected), IsMultipleOfThree());
    CHECK(actual == expected);
  });
}
