// Loops that end when integer labels have settled on every rank.
#include <mpi.h>

enum { kCells = 1000 };
static int labels[kCells];

__attribute__((noinline)) static int shift(void) {
  int changed = 0;
  for (int i = 0; i < kCells; ++i) {
    changed |= labels[i];
    labels[i] >>= 1;
  }
  int anywhere = 0;
  MPI_Allreduce(&changed, &anywhere, 1, MPI_INT, MPI_BOR, MPI_COMM_WORLD);
  return anywhere;
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  for (int i = 0; i < kCells; ++i) labels[i] = i * argc;
  for (int step = 0; step < 1000; ++step) {  // peeled
    if (step == 0) MPI_Barrier(MPI_COMM_WORLD);
    if (!shift()) break;
  }
#pragma unroll 2
  while (shift()) {  // unrolled
  }
  MPI_Finalize();
}
