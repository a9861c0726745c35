// Irregular kernels with their inputs: `programs NAME [THREADS]` launches one. Each has more
// threads than an A100 holds at once.
#include <cstdio>
#include <cstdlib>
#include <string>

#include "common.cuh"
#include "marching_cubes.cuh"

constexpr int kBlock = 256;

// The best local alignment (Smith-Waterman) of an adapter with each of many reads.
constexpr int kAdapter = 20;
__constant__ char adapter[kAdapter];

__global__ void align_reads(const char* __restrict__ bases, const int* __restrict__ starts,
                            int* scores) {
  const int read = blockIdx.x * blockDim.x + threadIdx.x;
  int column[kAdapter] = {};
  int best = 0;
  for (int at = starts[read]; at < starts[read + 1]; ++at) {
    const char base = bases[at];
    int diagonal = 0;
    int above = 0;
#pragma unroll
    for (int i = 0; i < kAdapter; ++i) {
      const int matched = diagonal + (base == adapter[i] ? 2 : -3);
      diagonal = column[i];
      above = column[i] = max(max(matched, 0), max(above, diagonal) - 4);
      best = max(best, above);
    }
  }
  scores[read] = best;
}

// Lengths are log-normal, with a median of 50.
void run_align_reads() {
  const int reads = 1 << 18;
  Random random;
  std::vector<int> starts{0};
  for (int i = 0; i < reads; ++i) {
    starts.push_back(starts.back() +
                     std::clamp(int(50 * std::exp(0.6 * random.normal())), 10, 400));
  }
  std::vector<char> bases(starts.back());
  for (char& base : bases) base = "ACGT"[random.below(4)];
  cudaMemcpyToSymbol(adapter, bases.data(), kAdapter);
  align_reads<<<reads / kBlock, kBlock>>>(on_device(bases), on_device(starts), zeros<int>(reads));
}

// A sparse matrix in compressed rows times a vector, one thread a row.
__global__ void sparse_rows(const int* __restrict__ starts, const int* __restrict__ columns,
                            const float* __restrict__ values, const float* __restrict__ x,
                            float* y) {
  const int row = blockIdx.x * blockDim.x + threadIdx.x;
  float sum = 0;
  for (int at = starts[row]; at < starts[row + 1]; ++at) sum += values[at] * x[columns[at]];
  y[row] = sum;
}

// Lengths follow a power law with exponent 2.5, from 2 to 1,000.
void run_sparse_rows() {
  const int rows = 1 << 19;
  Random random;
  std::vector<int> starts{0};
  for (int i = 0; i < rows; ++i) {
    starts.push_back(starts.back() + int(std::min(2 * std::pow(random.unit(), -1 / 1.5), 1000.0)));
  }
  std::vector<int> columns(starts.back());
  std::vector<float> values(starts.back());
  std::vector<float> x(rows);
  for (int& column : columns) column = random.below(rows);
  for (float& value : values) value = random.normal();
  for (float& value : x) value = random.normal();
  sparse_rows<<<rows / kBlock, kBlock>>>(on_device(starts), on_device(columns), on_device(values),
                                         on_device(x), zeros<float>(rows));
}

// Rows of rings that stand on a plane.
__device__ float distance_to_scene(float3 p) {
  const float x = p.x - 3 * floorf(p.x / 3) - 1.5F;
  const float z = p.z - 3 * floorf(p.z / 3) - 1.5F;
  const float from_circle = sqrtf(x * x + (p.y - 1) * (p.y - 1)) - 0.8F;
  return fminf(p.y, sqrtf(from_circle * from_circle + z * z) - 0.15F);
}

__device__ float3 along(float3 from, float3 direction, float t) {
  return {from.x + t * direction.x, from.y + t * direction.y, from.z + t * direction.z};
}

// Sphere tracing, with a soft shadow.
__global__ void march_rays(float* image, int width, int height) {
  const int column = blockIdx.x * blockDim.x + threadIdx.x;
  const int row = blockIdx.y * blockDim.y + threadIdx.y;
  const float u = (column - 0.5F * width) / height;
  const float v = (0.3F * height - row) / height;
  const float scale = rsqrtf(u * u + v * v + 1);
  const float3 eye{0.4F, 2.5F, 0};
  const float3 direction{u * scale, v * scale, scale};
  float t = 0;
  for (int step = 0; step < 128 && t < 60; ++step) {
    const float distance = distance_to_scene(along(eye, direction, t));
    if (distance < 0.001F * t) break;
    t += distance;
  }
  float light = 1;
  if (t < 60) {
    const float3 hit = along(eye, direction, t);
    for (float s = 0.05F; s < 8 && light > 0.01F;) {
      const float distance = distance_to_scene(along(hit, {0.48F, 0.64F, -0.6F}, s));
      light = fminf(light, 8 * distance / s);
      s += fmaxf(distance, 0.02F);
    }
  }
  image[row * width + column] = fmaxf(light, 0) * __expf(-0.03F * t);
}

void run_march_rays() {
  const int width = 768;
  const int height = 432;
  march_rays<<<dim3(width / 16, height / 16), dim3(16, 16)>>>(zeros<float>(width * height), width,
                                                              height);
}

// The Mandelbrot set's escape times.
__global__ void escape_times(const float2* __restrict__ points, int* steps, int limit) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  const float2 c = points[i];
  float2 z{0, 0};
  int step = 0;
  for (; step < limit && z.x * z.x + z.y * z.y < 4; ++step) {
    z = {z.x * z.x - z.y * z.y + c.x, 2 * z.x * z.y + c.y};
  }
  steps[i] = step;
}

// Points lie evenly at random in the usual view of the set.
void run_escape_times() {
  std::vector<float2> points(1 << 18);
  Random random;
  for (float2& point : points)
    point = {float(3 * random.unit() - 2), float(3 * random.unit() - 1.5)};
  escape_times<<<points.size() / kBlock, kBlock>>>(on_device(points), zeros<int>(points.size()),
                                                   512);
}

// Moves particles that are held as one array for each coordinate. Charged ones, which are a random
// half, take a few more instructions, so the kernel diverges and yet is bound by its traffic.
__global__ void move_particles(float* state, const float* __restrict__ charges, int n, float dt) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  float3 v{state[3 * n + i], state[4 * n + i], state[5 * n + i]};
  if (charges[i] != 0) {
    float sine = 0;
    float cosine = 0;
    sincospif(charges[i] * dt, &sine, &cosine);
    v = {cosine * v.x - sine * v.y, sine * v.x + cosine * v.y, v.z};
  }
  state[i] += dt * v.x;
  state[n + i] += dt * v.y;
  state[2 * n + i] += dt * v.z;
  state[3 * n + i] = v.x;
  state[4 * n + i] = v.y;
}

void run_move_particles() {
  const int n = 1 << 20;
  Random random;
  std::vector<float> state(6 * n);
  std::vector<float> charges(n);
  for (float& value : state) value = random.normal();
  for (float& charge : charges) charge = random.below(2);
  move_particles<<<n / kBlock, kBlock>>>(on_device(state), on_device(charges), n, 0.01F);
}

// The worst case for the methods: next to no two threads have the same block vector.
__global__ void all_distinct(unsigned* out) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  unsigned trips = i * 0x9E3779B9;
  trips = (trips ^ trips >> 15) * 0x85EBCA6B;
  unsigned value = i;
#pragma unroll
  for (int loop = 0; loop < 16; ++loop) {
#pragma unroll 1
    for (unsigned left = trips >> 2 * loop & 3; left > 0; --left) value = value * value + loop;
  }
  out[i] = value;
}

int main(int argc, char** argv) {
  const std::string name = argc > 1 ? argv[1] : "";
  if (name == "marching_cubes") {
    run_marching_cubes();
  } else if (name == "align_reads") {
    run_align_reads();
  } else if (name == "sparse_rows") {
    run_sparse_rows();
  } else if (name == "march_rays") {
    run_march_rays();
  } else if (name == "escape_times") {
    run_escape_times();
  } else if (name == "move_particles") {
    run_move_particles();
  } else if (name == "all_distinct" && argc > 2) {
    const int blocks = (std::atoi(argv[2]) + kBlock - 1) / kBlock;
    all_distinct<<<blocks, kBlock>>>(zeros<unsigned>(blocks * kBlock));
  } else {
    std::fputs("usage: programs KERNEL, or programs all_distinct THREADS\n", stderr);
    return 2;
  }
  return cudaDeviceSynchronize() == cudaSuccess ? 0 : 1;
}
