#include <mpi.h>

#include <cstdio>

#include "mpi/calibrator/measure.hpp"

namespace lanewise::mpi::calibrator {

void print(const std::string& name, double x, double value) {
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (rank == 0) std::printf("%s %.0f %.9g\n", name.c_str(), x, value);
}

double sample(const Effort& effort, const std::function<void()>& work) {
  MPI_Barrier(MPI_COMM_WORLD);
  const double start = MPI_Wtime();
  double seconds = 0;
  int calls = 0;
  for (; seconds < effort.sample_seconds; ++calls) {
    work();
    seconds = MPI_Wtime() - start;
  }
  seconds /= calls;
  MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
  return seconds;
}

}  // namespace lanewise::mpi::calibrator

int main(int argc, char** argv) {
  using namespace lanewise::mpi::calibrator;
  if (argc != 3) {
    std::fputs("this program is run by `lanewise mpi calibrate`\n", stderr);
    return 2;
  }
  MPI_Init(&argc, &argv);
  const std::string what = argv[1];
  const Effort effort =
      std::string(argv[2]) == "quick" ? Effort{1, 2e-4, 16 << 20} : Effort{15, 5e-3, 256 << 20};
  int ranks = 0;
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  print("ranks", 0, ranks);
  if (what == "core" || what == "node") {
    measure_core(effort, what == "core");
    measure_memory(effort, what == "core");
  } else {
    measure_link(effort);
  }
  if (what == "collectives") measure_collectives(effort);
  MPI_Finalize();
}
