// Thrust instantiations for the retrieval benchmark.
#include <thrust/adjacent_difference.h>
#include <thrust/binary_search.h>
#include <thrust/count.h>
#include <thrust/execution_policy.h>
#include <thrust/inner_product.h>
#include <thrust/merge.h>
#include <thrust/partition.h>
#include <thrust/reduce.h>
#include <thrust/reverse.h>
#include <thrust/set_operations.h>
#include <thrust/unique.h>

struct IsSmall {
  template <typename T>
  __device__ bool operator()(T value) const {
    return value < 7;
  }
};

template <typename T>
void instantiate(T* in, T* other, T* out, int* indices, int count) {
  thrust::adjacent_difference(thrust::device, in, in + count, out);
  thrust::lower_bound(thrust::device, in, in + count, other, other + count, indices);
  thrust::count_if(thrust::device, in, in + count, IsSmall());
  thrust::inner_product(thrust::device, in, in + count, other, T{});
  thrust::merge(thrust::device, in, in + count, other, other + count, out);
  thrust::partition_copy(thrust::device, in, in + count, out, other, IsSmall());
  thrust::reduce_by_key(thrust::device, indices, indices + count, in, indices, out);
  thrust::reverse(thrust::device, in, in + count);
  thrust::set_intersection(thrust::device, in, in + count, other, other + count, out);
  thrust::unique_copy(thrust::device, in, in + count, out);
}

template void instantiate(float*, float*, float*, int*, int);
template void instantiate(long long*, long long*, long long*, int*, int);
