// The triangles and normals of a level set in a volume of 128 x 128 x 64 cells, one thread a cell.
#pragma once

#include <array>
#include <utility>

#include "common.cuh"

constexpr int kSide = 128;
constexpr int kDepth = 64;

// Bit d of a corner is its coordinate along axis d. An edge is its lower corner + 8 * its axis.
struct CubeCase {
  unsigned char vertices;
  unsigned char edges[31];
};

// Samples have a border of one on the low sides and two on the high ones, for the gradients.
__host__ __device__ inline int sample_at(int x, int y, int z) {
  return ((z + 1) * (kSide + 3) + y + 1) * (kSide + 3) + x + 1;
}

__host__ __device__ inline int case_of(const float* field, int x, int y, int z) {
  int inside = 0;
  for (int corner = 0; corner < 8; ++corner) {
    inside |= (field[sample_at(x + (corner & 1), y + (corner >> 1 & 1), z + (corner >> 2))] < 0)
              << corner;
  }
  return inside;
}

__device__ inline float3 gradient(const float* field, int at) {
  const int row = kSide + 3;
  return {field[at + 1] - field[at - 1], field[at + row] - field[at - row],
          field[at + row * row] - field[at - row * row]};
}

__global__ void marching_cubes(const float* __restrict__ field, const CubeCase* __restrict__ cases,
                               const int* __restrict__ starts, float4* positions, float4* normals) {
  const int x = blockIdx.x * blockDim.x + threadIdx.x;
  const int y = blockIdx.y * blockDim.y + threadIdx.y;
  const int z = blockIdx.z * blockDim.z + threadIdx.z;
  const CubeCase& cube = cases[case_of(field, x, y, z)];
  const int start = starts[(z * kSide + y) * kSide + x];
  for (int i = 0; i < cube.vertices; ++i) {
    const int edge = cube.edges[i];
    const int3 from{x + (edge & 1), y + (edge >> 1 & 1), z + (edge >> 2 & 1)};
    const int3 along{edge >> 3 == 0, edge >> 3 == 1, edge >> 3 == 2};
    const int a = sample_at(from.x, from.y, from.z);
    const int b = sample_at(from.x + along.x, from.y + along.y, from.z + along.z);
    const float t = field[a] / (field[a] - field[b]);
    const float3 at_a = gradient(field, a);
    const float3 at_b = gradient(field, b);
    const float3 n{at_a.x + t * (at_b.x - at_a.x), at_a.y + t * (at_b.y - at_a.y),
                   at_a.z + t * (at_b.z - at_a.z)};
    const float scale = rsqrtf(n.x * n.x + n.y * n.y + n.z * n.z);
    positions[start + i] = {from.x + t * along.x, from.y + t * along.y, from.z + t * along.z, 1};
    normals[start + i] = {n.x * scale, n.y * scale, n.z * scale, 0};
  }
}

// On each face, the surface runs from an edge that enters the inside to the next that leaves it.
// Those segments close into polygons, which are cut into fans.
inline CubeCase triangulate(int inside) {
  std::array<int, 24> next;
  next.fill(-1);
  for (int face = 0; face < 6; ++face) {
    const int base = (face & 1) << face / 2;
    const int u = 1 << (face / 2 + 1 + (face & 1)) % 3;
    const int v = 1 << (face / 2 + 2 - (face & 1)) % 3;
    const int corners[] = {base, base + u, base + u + v, base + v};
    const auto is_in = [&](int i) { return (inside >> corners[i % 4] & 1) != 0; };
    const auto edge = [&](int i) {
      const int a = corners[i % 4];
      const int b = corners[(i + 1) % 4];
      return (a & b) + 8 * ((a ^ b) / 2);
    };
    for (int i = 0; i < 4; ++i) {
      if (is_in(i) || !is_in(i + 1)) continue;
      int last = i + 1;
      while (is_in(last + 1)) ++last;
      next[edge(i)] = edge(last);
    }
  }
  CubeCase cube{};
  for (int first = 0; first < 24; ++first) {
    std::vector<int> polygon;
    for (int at = first; next[at] >= 0; at = std::exchange(next[at], -1)) polygon.push_back(at);
    for (std::size_t i = 2; i < polygon.size(); ++i) {
      for (const int at : {polygon[0], polygon[i - 1], polygon[i]})
        cube.edges[cube.vertices++] = at;
    }
  }
  return cube;
}

// A gyroid, as in a printed lattice.
inline void run_marching_cubes() {
  std::vector<CubeCase> cases;
  for (int inside = 0; inside < 256; ++inside) cases.push_back(triangulate(inside));
  std::vector<float> field;
  const double scale = 2 * M_PI / 29;
  for (int z = -1; z < kDepth + 2; ++z) {
    for (int y = -1; y < kSide + 2; ++y) {
      for (int x = -1; x < kSide + 2; ++x) {
        field.push_back(std::sin(x * scale) * std::cos(y * scale) +
                        std::sin(y * scale) * std::cos(z * scale) +
                        std::sin(z * scale) * std::cos(x * scale) - 0.1);
      }
    }
  }
  std::vector<int> starts{0};
  for (int cell = 0; cell < kSide * kSide * kDepth; ++cell) {
    const int inside =
        case_of(field.data(), cell % kSide, cell / kSide % kSide, cell / kSide / kSide);
    starts.push_back(starts.back() + cases[inside].vertices);
  }
  marching_cubes<<<dim3(kSide / 32, kSide / 4, kDepth / 2), dim3(32, 4, 2)>>>(
      on_device(field), on_device(cases), on_device(starts), zeros<float4>(starts.back()),
      zeros<float4>(starts.back()));
}
