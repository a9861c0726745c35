// A loop that ends on data, around a step that lies in another file.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

double shrink(double* values, int count);

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  const int count = (int)strtol(argv[1], NULL, 10);
  const int most_steps = (int)strtol(argv[2], NULL, 10);
  double* values = malloc(count * sizeof(double));
  for (int i = 0; i < count; ++i) values[i] = i % 2;
  double largest = 1;
  for (int step = 0; step < most_steps && largest > 0.001; ++step) {  // converges
    largest = shrink(values, count);
    MPI_Allreduce(MPI_IN_PLACE, &largest, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
  }
  int good = 0;
  while (good < count && values[good] < 2) ++good;  // scans
  printf("%d values are good\n", good);
  free(values);
  MPI_Finalize();
  return 0;
}
