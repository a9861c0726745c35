// The step of converge.c.
#include <math.h>
#include <mpi.h>

double total_of_logarithms;

double shrink(double* values, int count) {
  double largest = 0;
  for (int i = 0; i < count; ++i) {
    values[i] /= 2;
    if (values[i] < 0) MPI_Abort(MPI_COMM_WORLD, 1);                              // checks
    if (values[i] > 0) total_of_logarithms += log(values[i]) + log1p(values[i]);  // branches
    largest = values[i] > largest ? values[i] : largest;
  }
  return largest;
}
