// Memory of every kind, copies and fills.
#include <cstdint>
#include <cstring>

#include "../harness/check.cuh"

namespace {
__global__ void add_index(int* values) { values[global_thread()] += global_thread(); }

__global__ void number_cells(cudaPitchedPtr volume) {
  char* row =
      static_cast<char*>(volume.ptr) + (blockIdx.y * volume.ysize + blockIdx.x) * volume.pitch;
  reinterpret_cast<int*>(row)[threadIdx.x] = 100 * blockIdx.y + 10 * blockIdx.x + threadIdx.x;
}

cudaPointerAttributes describe(const void* pointer) {
  cudaPointerAttributes attributes;
  OK(cudaPointerGetAttributes(&attributes, pointer));
  return attributes;
}

template <typename Value = int>
Value range_attribute(cudaMemRangeAttribute attribute, const void* begin, size_t bytes) {
  Value value;
  OK(cudaMemRangeGetAttribute(&value, sizeof value, attribute, begin, bytes));
  return value;
}

uint64_t pool_size(cudaMemPool_t pool, cudaMemPoolAttr attribute) {
  uint64_t value;
  OK(cudaMemPoolGetAttribute(pool, attribute, &value));
  return value;
}

constexpr cudaMemLocation kDevice{cudaMemLocationTypeDevice, 0};
constexpr cudaMemLocation kHost{cudaMemLocationTypeHost, 0};
}  // namespace

__device__ int totals[4] = {1, 2, 3, 4};
__constant__ int factors[4];
__managed__ int shared_total = 7;

__global__ void scale_totals() {
  totals[threadIdx.x] *= factors[threadIdx.x];
  atomicAdd(&shared_total, totals[threadIdx.x]);
}

CASE(copies_in_every_direction) {
  int host[64], back[64] = {};
  for (int i = 0; i < 64; ++i) host[i] = 1000 * i;
  int *first, *second;
  OK(cudaMalloc(&first, sizeof host));
  OK(cudaMalloc(&second, sizeof host));
  CHECK_EQ(reinterpret_cast<uintptr_t>(second) % 256, 0);
  OK(cudaMemcpy(first, host, sizeof host, cudaMemcpyHostToDevice));
  add_index<<<2, 32>>>(first);
  OK(cudaMemcpy(second, first, sizeof host, cudaMemcpyDeviceToDevice));
  OK(cudaMemset(first, 0x1ab, sizeof host));
  OK(cudaMemcpyPeer(second, 0, first, 0, sizeof(int)));
  OK(cudaMemcpy(host, second, sizeof host, cudaMemcpyDefault));
  OK(cudaMemcpy(back, host, sizeof host, cudaMemcpyHostToHost));
  CHECK_EQ(back[0], 0xabababab);
  for (int i = 1; i < 64; ++i) CHECK_EQ(back[i], 1001 * i);
  OK(cudaFree(first));
  OK(cudaFree(second));
}

CASE(bad_copies_write_nothing) {
  char host[32], *device;
  std::memset(host, 1, sizeof host);
  OK(cudaMalloc(&device, 16));
  OK(cudaMemset(device, 2, 16));
  FAILS(cudaErrorInvalidValue, cudaMemcpy(device, host, 17, cudaMemcpyHostToDevice));
  FAILS(cudaErrorInvalidValue, cudaMemcpy(host, device + 8, 9, cudaMemcpyDefault));
  FAILS(cudaErrorInvalidValue, cudaMemcpy(host, device, 8, cudaMemcpyHostToDevice));
  FAILS(cudaErrorInvalidValue, cudaMemcpy(nullptr, device, 8, cudaMemcpyDeviceToHost));
  FAILS(cudaErrorInvalidValue, cudaMemset(device, 3, SIZE_MAX));
  FAILS(cudaErrorInvalidValue, cudaMemset(host, 3, 4));
  FAILS(cudaErrorInvalidMemcpyDirection, cudaMemcpy(host, device, 8, cudaMemcpyKind(7)));
  OK(cudaMemcpy(nullptr, nullptr, 0, cudaMemcpyHostToDevice));
  CHECK_EQ(host[0], 1);
  OK(cudaMemcpy(host, device, 16, cudaMemcpyDeviceToHost));
  CHECK(host[0] == 2 && host[15] == 2 && host[16] == 1);
}

CASE(frees_match_allocations) {
  char *device, *pinned;
  OK(cudaMalloc(&device, 0));
  CHECK(device == nullptr);
  OK(cudaFree(nullptr));
  OK(cudaMalloc(&device, 64));
  OK(cudaMallocHost(&pinned, 64));
  FAILS(cudaErrorInvalidValue, cudaFree(device + 8));
  FAILS(cudaErrorInvalidValue, cudaFree(pinned));
  FAILS(cudaErrorInvalidValue, cudaFreeHost(device));
  OK(cudaFree(device));
  FAILS(cudaErrorInvalidValue, cudaFree(device));
  FAILS(cudaErrorInvalidValue, cudaMemcpy(pinned, device, 8, cudaMemcpyDeviceToHost));
  OK(cudaFreeHost(pinned));
  FAILS(cudaErrorInvalidValue, cudaMalloc(nullptr, 8));
}

CASE(capacity_is_the_gpus) {
  size_t before, after, total;
  void *block, *too_much;
  OK(cudaMemGetInfo(&before, &total));
  OK(cudaMalloc(&block, 4 << 20));
  OK(cudaMemGetInfo(&after, &total));
  CHECK_EQ(before - after, 4 << 20);
  FAILS(cudaErrorMemoryAllocation, cudaMalloc(&too_much, total));
  CHECK(too_much == nullptr);
  FAILS(cudaErrorMemoryAllocation, cudaMallocManaged(&too_much, SIZE_MAX));
  OK(cudaFree(block));
  OK(cudaMemGetInfo(&after, &total));
  CHECK_EQ(after, before);
}

CASE(kernels_reach_host_memory) {
  static int own[32];
  int *pinned, *mapped;
  unsigned flags;
  OK(cudaHostAlloc(&pinned, sizeof own, cudaHostAllocMapped | cudaHostAllocPortable));
  OK(cudaHostGetFlags(&flags, pinned + 3));
  CHECK_EQ(flags, cudaHostAllocMapped | cudaHostAllocPortable);
  FAILS(cudaErrorInvalidValue, cudaHostGetDevicePointer(&mapped, own, 0));
  OK(cudaHostRegister(own, sizeof own, cudaHostRegisterMapped));
  FAILS(cudaErrorHostMemoryAlreadyRegistered, cudaHostRegister(own + 4, 8, 0));
  for (int* host : {pinned, own}) {
    for (int i = 0; i < 32; ++i) host[i] = 5;
    OK(cudaHostGetDevicePointer(&mapped, host, 0));
    add_index<<<1, 32>>>(mapped);
    FINISH();
    CHECK_EQ(host[31], 36);
    CHECK_EQ(describe(host).type, cudaMemoryTypeHost);
  }
  OK(cudaHostUnregister(own));
  FAILS(cudaErrorHostMemoryNotRegistered, cudaHostUnregister(own));
  CHECK_EQ(describe(own).type, cudaMemoryTypeUnregistered);
}

CASE(pointer_attributes) {
  int* device;
  OK(cudaMalloc(&device, 64));
  const cudaPointerAttributes inside = describe(device + 2);
  CHECK(inside.type == cudaMemoryTypeDevice && inside.device == 0);
  CHECK(inside.devicePointer == device + 2 && inside.hostPointer == nullptr);
  int* both = managed<int>(4);
  CHECK(describe(both).type == cudaMemoryTypeManaged && describe(both).hostPointer == both);
  CHECK_EQ(describe(&shared_total).type, cudaMemoryTypeManaged);
  CHECK(describe(&device).devicePointer == nullptr);
}

CASE(pitched_memory) {
  char host[3][5] = {"abcd", "efgh", "ijkl"}, back[3][5] = {}, *device;
  size_t pitch;
  OK(cudaMallocPitch(&device, &pitch, 4, 3));
  CHECK_EQ(pitch, 512);
  OK(cudaMemcpy2D(device, pitch, host, 5, 4, 3, cudaMemcpyHostToDevice));
  OK(cudaMemset2D(device + pitch + 1, pitch, '.', 2, 2));
  OK(cudaMemcpy2DAsync(back, 5, device, pitch, 4, 3, cudaMemcpyDeviceToHost));
  FINISH();
  CHECK(std::memcmp(back, "abcd\0e..h\0i..l", sizeof back) == 0);
  FAILS(cudaErrorInvalidPitchValue, cudaMemcpy2D(device, pitch, host, 3, 4, 3, cudaMemcpyDefault));
  FAILS(cudaErrorInvalidValue, cudaMemset2D(device, pitch, 0, 4, 4));
}

CASE(volumes) {
  cudaPitchedPtr volume;
  OK(cudaMalloc3D(&volume, make_cudaExtent(6 * sizeof(int), 5, 4)));
  number_cells<<<dim3(5, 4), 6>>>(volume);
  OK(cudaMemset3D(volume, 0, make_cudaExtent(2 * sizeof(int), 3, 2)));
  int corner[2][3][4] = {};
  cudaMemcpy3DParms copy = {};
  copy.srcPtr = volume;
  copy.srcPos = make_cudaPos(sizeof(int), 2, 1);
  copy.dstPtr = make_cudaPitchedPtr(corner, sizeof corner[0][0], 4, 3);
  copy.extent = make_cudaExtent(4 * sizeof(int), 3, 2);
  copy.kind = cudaMemcpyDeviceToHost;
  OK(cudaMemcpy3D(&copy));
  for (int i = 0; i < 24; ++i) {
    const int z = i / 12, y = i / 4 % 3, x = i % 4;
    CHECK_EQ(corner[z][y][x], i == 0 ? 0 : 100 * (z + 1) + 10 * (y + 2) + x + 1);
  }
  copy.srcPos.y = 3;
  FAILS(cudaErrorInvalidValue, cudaMemcpy3D(&copy));
  copy.srcPos = make_cudaPos(0, 0, 3);
  FAILS(cudaErrorInvalidValue, cudaMemcpy3D(&copy));
}

CASE(batched_copies) {
  char* device = managed<char>(8);
  void* to[] = {device, device + 4};
  const void* from[] = {"ab", "xyz"};
  size_t sizes[] = {2, 3}, first = 0;
  cudaMemcpyAttributes attributes = {cudaMemcpySrcAccessOrderStream};
  OK(cudaMemcpyBatchAsync(to, from, sizes, 2, &attributes, &first, 1, cudaStreamPerThread));
  FINISH();
  CHECK(std::memcmp(device, "ab\0\0xyz", 8) == 0);
  cudaMemcpy3DBatchOp columns = {};
  columns.src.type = columns.dst.type = cudaMemcpyOperandTypePointer;
  columns.src.op.ptr = {device, 4};
  columns.dst.op.ptr = {device + 2, 0};
  columns.extent = make_cudaExtent(1, 2, 1);
  columns.srcAccessOrder = cudaMemcpySrcAccessOrderStream;
  OK(cudaMemcpy3DBatchAsync(1, &columns, 0, cudaStreamPerThread));
  FINISH();
  CHECK(std::strcmp(device, "abaxxyz") == 0);
}

CASE(symbols) {
  const int given[4] = {2, 3, 4, 5};
  int back[4] = {}, *address;
  size_t bytes;
  OK(cudaMemcpyToSymbol(factors, given, sizeof given));
  OK(cudaMemcpyToSymbolAsync(totals, given, sizeof(int), 3 * sizeof(int)));
  shared_total += 3;
  scale_totals<<<1, 4>>>();
  OK(cudaMemcpyFromSymbol(back, totals, sizeof back));
  CHECK(back[0] == 2 && back[1] == 6 && back[2] == 12 && back[3] == 10);
  CHECK_EQ(shared_total, 40);
  OK(cudaMemcpyFromSymbol(back, shared_total, sizeof(int)));
  CHECK_EQ(back[0], 40);
  OK(cudaGetSymbolSize(&bytes, totals));
  CHECK_EQ(bytes, sizeof back);
  OK(cudaGetSymbolAddress(reinterpret_cast<void**>(&address), totals));
  OK(cudaMemcpy(back, address + 2, sizeof(int), cudaMemcpyDeviceToHost));
  CHECK_EQ(back[0], 12);
  FAILS(cudaErrorInvalidValue, cudaFree(address));
  FAILS(cudaErrorInvalidValue, cudaMemcpyToSymbol(totals, given, 8, 12));
  FAILS(cudaErrorInvalidSymbol, cudaMemcpyToSymbol("totals", given, 4));
  FAILS(cudaErrorInvalidMemcpyDirection,
        cudaMemcpyToSymbol(totals, given, 4, 0, cudaMemcpyDeviceToHost));
}

CASE(reset_restores_variables_and_frees_memory) {
  int* device = managed<int>(4);
  int back[4] = {};
  size_t stack;
  cudaStream_t stream;
  OK(cudaStreamCreate(&stream));
  OK(cudaDeviceSetLimit(cudaLimitStackSize, 4096));
  OK(cudaMemcpyToSymbol(totals, back, sizeof back));
  OK(cudaDeviceReset());
  OK(cudaMemcpyFromSymbol(back, totals, sizeof back));
  CHECK_EQ(back[3], 4);
  OK(cudaDeviceGetLimit(&stack, cudaLimitStackSize));
  CHECK_EQ(stack, 1024);
  FAILS(cudaErrorInvalidValue, cudaFree(device));
  FAILS(cudaErrorInvalidResourceHandle, cudaStreamQuery(stream));
}

CASE(advice_is_read_back_by_page) {
  constexpr size_t kHalf = 1 << 16;
  char* data = managed<char>(2 * kHalf);
  OK(cudaMemAdvise(data, kHalf, cudaMemAdviseSetReadMostly, kDevice));
  CHECK_EQ(range_attribute(cudaMemRangeAttributeReadMostly, data, kHalf), 1);
  CHECK_EQ(range_attribute(cudaMemRangeAttributeReadMostly, data, kHalf + 1), 0);
  OK(cudaMemAdvise(data, kHalf, cudaMemAdviseSetPreferredLocation, kHost));
  CHECK_EQ(range_attribute(cudaMemRangeAttributePreferredLocation, data, 8), cudaCpuDeviceId);
  CHECK_EQ(range_attribute(cudaMemRangeAttributePreferredLocation, data, 2 * kHalf),
           cudaInvalidDeviceId);
  OK(cudaMemPrefetchAsync(data + kHalf, kHalf, kDevice, 0));
  CHECK_EQ(range_attribute(cudaMemRangeAttributeLastPrefetchLocation, data + kHalf, 8), 0);
  OK(cudaMemAdvise(data, kHalf, cudaMemAdviseSetAccessedBy, kDevice));
  const int2 users = range_attribute<int2>(cudaMemRangeAttributeAccessedBy, data, kHalf);
  CHECK(users.x == 0 && users.y == cudaInvalidDeviceId);
  OK(cudaStreamAttachMemAsync(cudaStreamPerThread, data));
  FAILS(cudaErrorInvalidValue, cudaMemPrefetchAsync(data, 2 * kHalf + 1, kDevice, 0));
  FAILS(cudaErrorInvalidValue, cudaMemPrefetchAsync(&data, 8, kDevice, 0));
  FAILS(cudaErrorInvalidDevice, cudaMemPrefetchAsync(data, 8, {cudaMemLocationTypeDevice, 1}, 0));
}

CASE(pools_count_their_memory) {
  cudaMemPoolProps properties = {cudaMemAllocationTypePinned, cudaMemHandleTypeNone, kDevice};
  properties.maxSize = 1 << 20;
  cudaMemPool_t pool, current, original;
  OK(cudaMemPoolCreate(&pool, &properties));
  OK(cudaDeviceSetMemPool(0, pool));
  int *first, *second, last;
  OK(cudaMallocAsync(&first, 1024, nullptr));
  FAILS(cudaErrorMemoryAllocation, cudaMallocFromPoolAsync(&second, 1 << 20, pool, nullptr));
  OK(cudaMallocFromPoolAsync(&second, 2048, pool, nullptr));
  OK(cudaFreeAsync(first, nullptr));
  CHECK_EQ(pool_size(pool, cudaMemPoolAttrUsedMemCurrent), 2048);
  CHECK_EQ(pool_size(pool, cudaMemPoolAttrUsedMemHigh), 3072);
  uint64_t value = 0;
  OK(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrUsedMemHigh, &value));
  CHECK_EQ(pool_size(pool, cudaMemPoolAttrUsedMemHigh), 2048);
  FAILS(cudaErrorInvalidValue,
        cudaMemPoolSetAttribute(pool, cudaMemPoolAttrUsedMemCurrent, &value));

  OK(cudaMemPoolDestroy(pool));
  OK(cudaDeviceGetMemPool(&current, 0));
  OK(cudaDeviceGetDefaultMemPool(&original, 0));
  CHECK(current == original);
  FAILS(cudaErrorInvalidValue, cudaMemPoolDestroy(original));
  OK(cudaMemsetAsync(second, 0, 2048));
  add_index<<<2, 256>>>(second);
  OK(cudaMemcpy(&last, second + 511, sizeof last, cudaMemcpyDeviceToHost));
  CHECK_EQ(last, 511);
  OK(cudaFree(second));
}
