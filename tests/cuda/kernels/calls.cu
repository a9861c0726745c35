// Calls of every kind, the device's C library, and the memory that a thread has to itself.
#include <unistd.h>

#include <cstdint>
#include <cstring>

#include "../harness/check.cuh"

namespace {
__host__ __device__ __noinline__ int fibonacci(int n) {
  return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}

// The caller's array must outlive the deeper calls, which write to it through a pointer.
__host__ __device__ __noinline__ void weigh(int depth, int* above) {
  int own[3] = {depth, 1, 2};
  if (depth > 0) weigh(depth - 1, own);
  above[depth % 3] += own[0] + 2 * own[1] + 3 * own[2];
}

__host__ __device__ int weight_of(int depth) {
  int top[3] = {};
  weigh(depth, top);
  return top[depth % 3];
}

__global__ void recurse(int2* results) {
  results[threadIdx.x] = {fibonacci(threadIdx.x % 12), weight_of(threadIdx.x % 7)};
}

__device__ int twice(int value) { return 2 * value; }
__device__ int negated(int value) { return -value; }
__device__ int squared(int value) { return value * value; }
using Operation = int (*)(int);
__device__ Operation operations[] = {twice, negated, squared};

__global__ void call_through_pointers(Operation last, int* results) {
  results[threadIdx.x] = last(operations[threadIdx.x % 3](threadIdx.x));
}

struct Shape {
  __device__ virtual ~Shape() {}
  __device__ virtual float area() const = 0;
};
struct Square : Shape {
  float side;
  __device__ explicit Square(float side) : side(side) {}
  __device__ float area() const override { return side * side; }
};
struct Triangle : Shape {
  float base, height;
  __device__ Triangle(float base, float height) : base(base), height(height) {}
  __device__ float area() const override { return base * height / 2; }
};

__global__ void make_shapes(Shape** shapes) {
  const int thread = global_thread();
  shapes[thread] =
      thread % 3 == 0 ? static_cast<Shape*>(new Square(thread)) : new Triangle(thread, 3);
}

__global__ void measure_shapes(Shape** shapes, float* areas) {
  areas[global_thread()] = shapes[global_thread()]->area();
  delete shapes[global_thread()];
}

__global__ void borrow(size_t bytes, int* granted) {
  auto* block = static_cast<char*>(malloc(bytes));
  if (block == nullptr) return;
  memset(block + bytes - 8, 3, 8);
  if (reinterpret_cast<uintptr_t>(block) % 16 == 0) atomicAdd(granted, block[bytes - 1]);
  free(block);
}

__global__ void speak(const char* word) {
  if (threadIdx.x != 5) return;
  printf("%d|%5u|%-4x|%lld|%c|%s|%.3f|%e|%%\n", -7, threadIdx.x, 0xab, 1ll << 40, 'z', word, 2.5f,
         1e-3);
  printf("%s\n", "literal");
}

struct Record {
  char name[6];
  double value;
  short parts[7];
};

__device__ __noinline__ Record promote(Record record, int by) {
  record.name[by % 6] += 1;
  record.value *= by;
  record.parts[by % 7] = by;
  return record;
}

__global__ void pass_records(Record first, Record* results) {
  results[threadIdx.x] = promote(first, threadIdx.x);
}

__constant__ short kPrimes[8] = {2, 3, 5, 7, 11, 13, 17, 19};

__host__ __device__ int median_of(int seed, const short* primes) {
  int values[9];
  for (int i = 0; i < 9; ++i) {
    const int value = (seed + i) * primes[(seed + 3 * i) % 8] % 101;
    int place = i;
    for (; place > 0 && values[place - 1] > value; --place) values[place] = values[place - 1];
    values[place] = value;
  }
  return values[4];
}

__global__ void find_medians(int* results) {
  results[global_thread()] = median_of(global_thread(), kPrimes);
}

__device__ __noinline__ void add_five(int* value) { *value += 5; }

__global__ void mix_spaces(int* global) {
  __shared__ int shared[32];
  int local = 200;
  shared[threadIdx.x] = 10;
  int* choices[] = {global + threadIdx.x, shared + threadIdx.x, &local};
  add_five(choices[threadIdx.x % 3]);
  global[threadIdx.x] += 1000 * shared[threadIdx.x] + local;
}
}  // namespace

CASE(recursion) {
  OK(cudaDeviceSetLimit(cudaLimitStackSize, 4096));
  int2* results = managed<int2>(64);
  recurse<<<1, 64>>>(results);
  FINISH();
  for (int i = 0; i < 64; ++i) {
    CHECK_EQ(results[i].x, fibonacci(i % 12));
    CHECK_EQ(results[i].y, weight_of(i % 7));
  }
}

CASE(function_pointers) {
  Operation last;
  OK(cudaMemcpyFromSymbol(&last, operations, sizeof last, sizeof last));
  int* results = managed<int>(48);
  call_through_pointers<<<1, 48>>>(last, results);
  FINISH();
  for (int i = 0; i < 48; ++i) CHECK_EQ(results[i], i % 3 == 0 ? -2 * i : i % 3 == 1 ? i : -i * i);
}

CASE(virtual_calls_on_the_heap) {
  Shape** shapes = managed<Shape*>(128);
  float* areas = managed<float>(128);
  make_shapes<<<4, 32>>>(shapes);
  measure_shapes<<<2, 64>>>(shapes, areas);
  FINISH();
  for (int i = 0; i < 128; ++i) CHECK_EQ(areas[i], i % 3 == 0 ? i * i : 1.5f * i);
}

CASE(the_heap_has_a_limit) {
  OK(cudaDeviceSetLimit(cudaLimitMallocHeapSize, 16 << 20));
  int* granted = managed<int>(2);
  for (int round = 0; round < 3; ++round) borrow<<<1, 1>>>(10 << 20, granted);
  borrow<<<1, 1>>>(32 << 20, granted + 1);
  FINISH();
  CHECK(granted[0] == 9 && granted[1] == 0);
}

CASE(printf_formats) {
  char* word = std::strcpy(managed<char>(8), "word");
  std::FILE* capture = std::tmpfile();
  const int output = dup(STDOUT_FILENO);
  dup2(fileno(capture), STDOUT_FILENO);
  speak<<<1, 32>>>(word);
  cudaDeviceSynchronize();
  std::fflush(stdout);
  dup2(output, STDOUT_FILENO);
  FINISH();
  char text[128] = {};
  CHECK(pread(fileno(capture), text, sizeof text - 1, 0) > 0);
  CHECK(std::strcmp(text, "-7|    5|ab  |1099511627776|z|word|2.500|1.000000e-03|%\nliteral\n") ==
        0);
}

CASE(structures_by_value) {
  Record* results = managed<Record>(32);
  pass_records<<<1, 32>>>({"aaaaa", 0.25, {-1, -1, -1, -1, -1, -1, -1}}, results);
  FINISH();
  for (int i = 0; i < 32; ++i) {
    for (int j = 0; j < 5; ++j) CHECK_EQ(results[i].name[j], j == i % 6 ? 'b' : 'a');
    for (int j = 0; j < 7; ++j) CHECK_EQ(results[i].parts[j], j == i % 7 ? i : -1);
    CHECK_EQ(results[i].value, 0.25 * i);
  }
}

CASE(local_arrays_and_constants) {
  short primes[8];
  OK(cudaMemcpyFromSymbol(primes, kPrimes, sizeof primes));
  CHECK_EQ(primes[7], 19);
  int* results = managed<int>(300);
  find_medians<<<3, 100>>>(results);
  FINISH();
  for (int i = 0; i < 300; ++i) CHECK_EQ(results[i], median_of(i, primes));
}

CASE(one_access_reaches_three_spaces) {
  int* results = managed<int>(32);
  mix_spaces<<<1, 32>>>(results);
  FINISH();
  for (int i = 0; i < 32; ++i) CHECK_EQ(results[i], i % 3 == 1 ? 15200 : 10205);
}
