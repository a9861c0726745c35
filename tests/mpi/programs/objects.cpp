// What C++ programs bring: containers, virtual calls, constructors of globals, streams, exceptions.
#include <mpi.h>

#include <iostream>
#include <map>
#include <memory>
#include <sstream>
#include <stdexcept>
#include <vector>

namespace {

std::map<int, int> lengths{{0, 3}, {1, 50}};

struct Partner {
  virtual ~Partner() = default;
  virtual int of(int rank, int size) const = 0;
};
struct Next : Partner {
  int of(int rank, int size) const override { return (rank + 1) % size; }
};
struct Mirror : Partner {
  int of(int rank, int size) const override { return size - 1 - rank; }
};

struct Mesh {
  std::vector<double> field;
  std::vector<double> ghosts;
  std::vector<int> counts;
  MPI_Request request = MPI_REQUEST_NULL;

  [[gnu::noinline]] double& cell(int i) { return field[i]; }
  [[gnu::noinline]] double& ghost(int i) { return ghosts[i]; }

  [[gnu::noinline]] void smooth() {
    for (std::size_t i = 1; i < field.size(); ++i)
      field[i] = 0.5 * (field[i] + field[i - 1]) + ghosts[0];
  }
};

using Part = double& (Mesh::*)(int);

// The compiler cannot tell that the member is not virtual.
[[gnu::noinline]] void clear(Mesh& mesh, const volatile Part& part) { (mesh.*part)(1) = 0; }

}  // namespace

int main(int argc, char** argv) {
  int rank = 0;
  int size = 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  try {
    if (argc > 1) throw std::runtime_error(argv[1]);
  } catch (const std::exception& error) {
    if (rank == 0) std::cout << "caught " << error.what() << '\n';
  }
  std::vector<std::unique_ptr<Partner>> partners;
  partners.push_back(std::make_unique<Next>());
  partners.push_back(std::make_unique<Mirror>());
  lengths[rank % 2] += rank;
  std::stringstream text;
  text << size << 0;
  int steps = 0;
  text >> steps;

  Mesh mesh{std::vector<double>(100000, rank), std::vector<double>(1000), {}};
  for (const auto& [key, length] : lengths) mesh.counts.push_back(length);
  for (int step = 0; step < steps; ++step) {
    MPI_Sendrecv(mesh.field.data(), mesh.counts[step % 2], MPI_DOUBLE,
                 partners[step % 2]->of(rank, size), step, mesh.ghosts.data(), 1000, MPI_DOUBLE,
                 MPI_ANY_SOURCE, step, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    mesh.smooth();
    const volatile Part part = step % 2 == 0 ? &Mesh::cell : &Mesh::ghost;
    clear(mesh, part);
  }
  if (rank == 0)
    std::cout << "digest " << mesh.field.back() << std::endl;  // NOLINT(performance-avoid-endl)
  MPI_Finalize();
}
