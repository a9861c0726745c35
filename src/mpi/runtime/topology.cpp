// Cartesian communicators. Ranks keep their order, as they do in Open MPI.
#include <algorithm>

#include "mpi/runtime/communicator.hpp"

using namespace lanewise::mpi::runtime;

namespace {

const Communicator& grid_of(MPI_Comm comm) {
  const Communicator& grid = communicator_of(comm);
  if (!grid.is_cartesian) misuse("the communicator is not Cartesian");
  return grid;
}

std::vector<int> coordinates_of(const Communicator& grid, int rank) {
  grid.group->world_rank(rank);
  std::vector<int> coordinates(grid.dimensions.size());
  for (std::size_t axis = coordinates.size(); axis-- > 0;) {
    coordinates[axis] = rank % grid.dimensions[axis];
    rank /= grid.dimensions[axis];
  }
  return coordinates;
}

// MPI_PROC_NULL beyond an edge that does not wrap.
int rank_at(const Communicator& grid, const int* coordinates) {
  int rank = 0;
  for (std::size_t axis = 0; axis < grid.dimensions.size(); ++axis) {
    const int length = grid.dimensions[axis];
    const int wrapped = (coordinates[axis] % length + length) % length;
    if (wrapped != coordinates[axis] && grid.periods[axis] == 0) return MPI_PROC_NULL;
    rank = rank * length + wrapped;
  }
  return rank;
}

void make_cartesian(MPI_Comm comm, std::vector<int> dimensions, std::vector<int> periods) {
  if (comm == MPI_COMM_NULL) return;
  Communicator& grid = communicator_of(comm);
  grid.is_cartesian = true;
  grid.dimensions = std::move(dimensions);
  grid.periods = std::move(periods);
}

std::vector<int> prime_factors_descending(int number) {
  std::vector<int> factors;
  for (int factor = 2; number > 1; ++factor) {
    for (; number % factor == 0; number /= factor) factors.insert(factors.begin(), factor);
  }
  return factors;
}

}  // namespace

int MPI_Dims_create(int ranks, int count, int dimensions[]) {
  std::vector<int> chosen;
  for (const int length : std::span(dimensions, count)) {
    if (length < 0 || (length > 0 && ranks % length != 0))
      misuse("the given dimensions do not divide the ranks");
    if (length == 0) chosen.push_back(1);
    if (length > 0) ranks /= length;
  }
  if (chosen.empty() && ranks != 1) misuse("the given dimensions do not use all the ranks");
  for (const int factor : prime_factors_descending(ranks))
    *std::ranges::min_element(chosen) *= factor;
  std::ranges::sort(chosen, std::greater());
  auto next = chosen.begin();
  for (int& length : std::span(dimensions, count)) {
    if (length == 0) length = *next++;
  }
  return MPI_SUCCESS;
}

int MPI_Cart_create(MPI_Comm comm, int count, const int dimensions[], const int periods[], int,
                    MPI_Comm* result) {
  std::int64_t cells = 1;
  for (const int length : std::span(dimensions, count)) cells *= std::max(length, 0);
  const Communicator& parent = communicator_of(comm);
  if (cells < 1 || cells > parent.size()) {
    misuse("a grid of " + std::to_string(cells) + " cells does not fit " +
           std::to_string(parent.size()) + " ranks");
  }
  *result = split(comm, parent.my_rank() < cells ? 0 : MPI_UNDEFINED, 0);
  make_cartesian(*result, {dimensions, dimensions + count}, {periods, periods + count});
  return MPI_SUCCESS;
}

int MPI_Cart_sub(MPI_Comm comm, const int keep[], MPI_Comm* result) {
  const Communicator& grid = grid_of(comm);
  std::vector<int> corner = coordinates_of(grid, grid.my_rank());
  std::vector<int> dimensions;
  std::vector<int> periods;
  for (std::size_t axis = 0; axis < corner.size(); ++axis) {
    if (keep[axis] == 0) continue;
    corner[axis] = 0;
    dimensions.push_back(grid.dimensions[axis]);
    periods.push_back(grid.periods[axis]);
  }
  *result = split(comm, rank_at(grid, corner.data()), 0);
  make_cartesian(*result, std::move(dimensions), std::move(periods));
  return MPI_SUCCESS;
}

int MPI_Cart_coords(MPI_Comm comm, int rank, int capacity, int coordinates[]) {
  const std::vector<int> all = coordinates_of(grid_of(comm), rank);
  std::copy_n(all.begin(), std::min<std::size_t>(capacity, all.size()), coordinates);
  return MPI_SUCCESS;
}

int MPI_Cart_rank(MPI_Comm comm, const int coordinates[], int* rank) {
  *rank = rank_at(grid_of(comm), coordinates);
  if (*rank == MPI_PROC_NULL) misuse("the coordinates lie outside the grid");
  return MPI_SUCCESS;
}

int MPI_Cart_shift(MPI_Comm comm, int axis, int distance, int* source, int* destination) {
  const Communicator& grid = grid_of(comm);
  std::vector<int> coordinates = coordinates_of(grid, grid.my_rank());
  if (axis < 0 || axis >= std::ssize(coordinates))
    misuse("the grid has no dimension " + std::to_string(axis));
  coordinates[axis] += distance;
  *destination = rank_at(grid, coordinates.data());
  coordinates[axis] -= 2 * distance;
  *source = rank_at(grid, coordinates.data());
  return MPI_SUCCESS;
}

int MPI_Cart_get(MPI_Comm comm, int capacity, int dimensions[], int periods[], int coordinates[]) {
  const Communicator& grid = grid_of(comm);
  const std::size_t count = std::min<std::size_t>(capacity, grid.dimensions.size());
  std::copy_n(grid.dimensions.begin(), count, dimensions);
  std::copy_n(grid.periods.begin(), count, periods);
  return MPI_Cart_coords(comm, grid.my_rank(), capacity, coordinates);
}

int MPI_Cartdim_get(MPI_Comm comm, int* count) {
  *count = static_cast<int>(grid_of(comm).dimensions.size());
  return MPI_SUCCESS;
}
