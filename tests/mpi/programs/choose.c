// Computed data chooses a function, with no branch to show for it.
#include <mpi.h>

enum { kCells = 1000 };

static double cells[kCells];

static void meet(void) { MPI_Barrier(MPI_COMM_WORLD); }
static void pass(void) {}

int main(int argc, char** argv) {
  static void (*const steps[])(void) = {pass, meet};
  MPI_Init(&argc, &argv);
  for (int i = 1; i < kCells; ++i) cells[i] = 0.5 * (cells[i - 1] + 1.5 * argc);
  steps[(int)cells[kCells - argc] % 2]();  // chooses
  MPI_Finalize();
  return 0;
}
