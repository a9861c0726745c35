// Dust, droplets and grains that settle in a box and push each other apart.
//
// It is written the way such programs first get written: a struct for each particle, a linked list
// for each cell of the box, and a histogram for each thread. `lanewise profile` shows what those
// cost. The program checks every step against the same physics on the host.
//
//   lanewise profile examples/particles.cu [-- PARTICLES STEPS]
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <vector>

constexpr int kCells = 128;  // along each side of the unit box
constexpr float kReach = 1.0f / kCells;
constexpr float kStiffness = 400.0f;
constexpr float kGravity = 1.0f;
constexpr float kTimeStep = 0.002f;
constexpr int kBlock = 128;
constexpr int kBins = 32;
constexpr float kBinsPerSpeed = 64.0f;

enum Kind { kDust, kDroplet, kGrain };

struct Particle {
  float x, y;
  float vx, vy;
  float mass;
  int kind;
};

__host__ __device__ int cell_of(float position) {
  return static_cast<int>(fminf(position * kCells, kCells - 1));
}

__host__ __device__ int bin_of(const Particle& p) {
  return static_cast<int>(fminf(sqrtf(p.vx * p.vx + p.vy * p.vy) * kBinsPerSpeed, kBins - 1));
}

__host__ __device__ void repel(float dx, float dy, float2& force) {
  const float distance_squared = dx * dx + dy * dy;
  if (distance_squared < kReach * kReach) {
    const float overlap = 1.0f - sqrtf(distance_squared) / kReach;
    force.x += kStiffness * overlap * dx;
    force.y += kStiffness * overlap * dy;
  }
}

__host__ __device__ Particle moved(Particle p, float2 force) {
  float drag = 0.0f;
  if (p.kind == kDust) {  // drifts in a swirling draught
    force.x += 0.5f * p.mass * sinf(6.0f * p.y);
    drag = 4.0f;
  } else if (p.kind == kDroplet) {  // evaporates, and meets drag that grows with its speed
    p.mass *= expf(-0.1f * kTimeStep);
    drag = 2.0f * sqrtf(p.vx * p.vx + p.vy * p.vy);
  }
  p.vx += kTimeStep * (force.x / p.mass - drag * p.vx);
  p.vy += kTimeStep * (force.y / p.mass - drag * p.vy - kGravity);
  p.x = fminf(fmaxf(p.x + kTimeStep * p.vx, 0.0f), 1.0f);
  p.y = fminf(fmaxf(p.y + kTimeStep * p.vy, 0.0f), 1.0f);
  return p;
}

__global__ void link_cells(const Particle* particles, int n, int* first, int* next) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  next[i] = atomicExch(&first[cell_of(particles[i].y) * kCells + cell_of(particles[i].x)], i);
}

__global__ void collide(const Particle* particles, int n, const int* first, const int* next,
                        float2* forces) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  const float x = particles[i].x;
  const float y = particles[i].y;
  float2 force = {0.0f, 0.0f};
  for (int row = max(cell_of(y) - 1, 0); row <= min(cell_of(y) + 1, kCells - 1); ++row) {
    for (int col = max(cell_of(x) - 1, 0); col <= min(cell_of(x) + 1, kCells - 1); ++col) {
      for (int j = first[row * kCells + col]; j >= 0; j = next[j]) {
        repel(x - particles[j].x, y - particles[j].y, force);
      }
    }
  }
  forces[i] = force;
}

__global__ void advance(Particle* particles, int n, const float2* forces) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) particles[i] = moved(particles[i], forces[i]);
}

__global__ void count_speeds(const Particle* particles, int n, int* histogram) {
  __shared__ int counts[kBlock][kBins];
  for (int bin = 0; bin < kBins; ++bin) counts[threadIdx.x][bin] = 0;
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) ++counts[threadIdx.x][bin_of(particles[i])];
  __syncthreads();
  if (threadIdx.x < kBins) {
    int total = 0;
    for (int thread = 0; thread < kBlock; ++thread) total += counts[thread][threadIdx.x];
    atomicAdd(&histogram[threadIdx.x], total);
  }
}

void require(bool condition, const char* what) {
  if (condition) return;
  std::fprintf(stderr, "particles: %s\n", what);
  std::exit(1);
}

void require(cudaError_t status) { require(status == cudaSuccess, cudaGetErrorString(status)); }

template <class T>
T* allocate(int count) {
  T* data = nullptr;
  require(cudaMallocManaged(&data, count * sizeof(T)));
  return data;
}

// A thin haze, with a third of the particles in a cloud.
void scatter(Particle* particles, int n) {
  std::mt19937 bits(1);
  const auto random = [&] { return static_cast<float>(bits() >> 8) / (1 << 24); };
  for (int i = 0; i < n; ++i) {
    const bool in_cloud = random() < 0.33f;
    const auto place = [&] { return in_cloud ? 0.3f + 0.2f * (random() + random()) : random(); };
    const auto speed = [&] { return 0.4f * (random() - 0.5f); };
    particles[i] = {place(), place(), speed(), speed(), 1 + random(), static_cast<int>(bits() % 3)};
  }
}

// Moves a sample of the particles on the host, each against all the others.
void check_step(const std::vector<Particle>& before, const Particle* after, int step) {
  for (std::size_t i = step % before.size(); i < before.size(); i += 1 + before.size() / 64) {
    float2 force = {0.0f, 0.0f};
    for (const Particle& other : before) repel(before[i].x - other.x, before[i].y - other.y, force);
    const Particle want = moved(before[i], force);
    const float error = std::fabs(after[i].x - want.x) + std::fabs(after[i].y - want.y) +
                        std::fabs(after[i].vx - want.vx) + std::fabs(after[i].vy - want.vy);
    require(error < 1e-5f, "a particle did not move as it does on the host");
  }
}

// A speed on the edge of a bin may round either way.
void check_histogram(const Particle* particles, int n, const int* histogram) {
  std::vector<int> want(kBins);
  for (int i = 0; i < n; ++i) ++want[bin_of(particles[i])];
  int misplaced = 0;
  for (int bin = 0; bin < kBins; ++bin) misplaced += std::abs(histogram[bin] - want[bin]);
  require(misplaced <= 2 + n / 5000, "the histogram differs from the host's");
}

int main(int argc, char** argv) {
  const int n = argc > 1 ? std::atoi(argv[1]) : 30000;
  const int steps = argc > 2 ? std::atoi(argv[2]) : 20;
  require(n > 0 && steps > 0, "usage: particles [PARTICLES [STEPS]]");
  auto* particles = allocate<Particle>(n);
  auto* forces = allocate<float2>(n);
  auto* first = allocate<int>(kCells * kCells);
  auto* next = allocate<int>(n);
  auto* histogram = allocate<int>(kBins);
  scatter(particles, n);

  const int blocks = (n + kBlock - 1) / kBlock;
  for (int step = 0; step < steps; ++step) {
    const std::vector<Particle> before(particles, particles + n);
    require(cudaMemset(first, -1, kCells * kCells * sizeof(int)));
    require(cudaMemset(histogram, 0, kBins * sizeof(int)));
    link_cells<<<blocks, kBlock>>>(particles, n, first, next);
    collide<<<blocks, kBlock>>>(particles, n, first, next, forces);
    advance<<<blocks, kBlock>>>(particles, n, forces);
    count_speeds<<<blocks, kBlock>>>(particles, n, histogram);
    require(cudaGetLastError());
    require(cudaDeviceSynchronize());
    check_step(before, particles, step);
    check_histogram(particles, n, histogram);
  }
  std::printf("particles: %d particles, %d steps, all as on the host\n", n, steps);
}
