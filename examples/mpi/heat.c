// Heat flow in a cube, on a grid of ranks that swap their faces in every step.
//
//   lanewise mpi cc -O2 examples/mpi/heat.c -o heat
//   lanewise mpi predict --machine infiniband --ranks 8,64,512,4096 -- ./heat 256 100
//
// The arguments are the cells along an edge, and the steps.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { kAxes = 3, kStepsPerCheck = 10 };

typedef struct {
  MPI_Comm grid;
  int cells[kAxes];
  long stride[kAxes];
  long total;  // with a layer of ghost cells all round
  int below[kAxes];
  int above[kAxes];
  MPI_Datatype face[kAxes];
} Domain;

static Domain decompose(int edge) {
  Domain domain;
  int ranks = 0;
  int rank = 0;
  int shape[kAxes] = {0, 0, 0};
  int wraps[kAxes] = {1, 1, 1};
  int place[kAxes];
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  MPI_Dims_create(ranks, kAxes, shape);
  MPI_Cart_create(MPI_COMM_WORLD, kAxes, shape, wraps, 0, &domain.grid);
  MPI_Comm_rank(domain.grid, &rank);
  MPI_Cart_coords(domain.grid, rank, kAxes, place);
  if (edge < shape[0]) {
    if (rank == 0) fprintf(stderr, "%d cells cannot be cut into %d slices\n", edge, shape[0]);
    MPI_Abort(MPI_COMM_WORLD, 1);
  }

  int padded[kAxes];
  domain.total = 1;
  for (int axis = kAxes - 1; axis >= 0; --axis) {
    domain.cells[axis] = edge / shape[axis] + (place[axis] < edge % shape[axis]);
    padded[axis] = domain.cells[axis] + 2;
    domain.stride[axis] = domain.total;
    domain.total *= padded[axis];
    MPI_Cart_shift(domain.grid, axis, 1, &domain.below[axis], &domain.above[axis]);
  }
  for (int axis = 0; axis < kAxes; ++axis) {
    int size[kAxes] = {domain.cells[0], domain.cells[1], domain.cells[2]};
    int start[kAxes] = {1, 1, 1};
    size[axis] = 1;
    start[axis] = 0;
    MPI_Type_create_subarray(kAxes, padded, size, start, MPI_ORDER_C, MPI_DOUBLE,
                             &domain.face[axis]);
    MPI_Type_commit(&domain.face[axis]);
  }
  return domain;
}

static void swap_faces(const Domain* domain, double* heat) {
  MPI_Request requests[kAxes][4];
  for (int axis = 0; axis < kAxes; ++axis) {
    const long step = domain->stride[axis];
    double* last = heat + domain->cells[axis] * step;
    MPI_Datatype face = domain->face[axis];
    MPI_Irecv(heat, 1, face, domain->below[axis], 0, domain->grid, &requests[axis][0]);
    MPI_Irecv(last + step, 1, face, domain->above[axis], 1, domain->grid, &requests[axis][1]);
    MPI_Isend(last, 1, face, domain->above[axis], 0, domain->grid, &requests[axis][2]);
    MPI_Isend(heat + step, 1, face, domain->below[axis], 1, domain->grid, &requests[axis][3]);
  }
  MPI_Waitall(4 * kAxes, requests[0], MPI_STATUSES_IGNORE);
}

// Returns the sum of the squared changes.
static double relax(const Domain* domain, const double* restrict heat, double* restrict next) {
  const long plane = domain->stride[0];
  const long row = domain->stride[1];
  double change = 0;
  for (int i = 1; i <= domain->cells[0]; ++i) {
    for (int j = 1; j <= domain->cells[1]; ++j) {
      for (int k = 1; k <= domain->cells[2]; ++k) {
        const long at = i * plane + j * row + k;
        const double around = heat[at - plane] + heat[at + plane] + heat[at - row] +
                              heat[at + row] + heat[at - 1] + heat[at + 1];
        const double flow = 0.1 * (around - 6 * heat[at]);
        next[at] = heat[at] + flow;
        change += flow * flow;
      }
    }
  }
  return change;
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  const int edge = argc > 1 ? (int)strtol(argv[1], NULL, 10) : 256;
  const int steps = argc > 2 ? (int)strtol(argv[2], NULL, 10) : 100;
  const Domain domain = decompose(edge);
  int rank = 0;
  MPI_Comm_rank(domain.grid, &rank);

  double* heat = malloc(domain.total * sizeof(double));
  double* next = malloc(domain.total * sizeof(double));
  if (!heat || !next) MPI_Abort(MPI_COMM_WORLD, 2);
  for (long at = 0; at < domain.total; ++at) heat[at] = next[at] = (double)((at + rank) % 7);

  double change = 0;
  for (int step = 1; step <= steps; ++step) {
    swap_faces(&domain, heat);
    const double own_change = relax(&domain, heat, next);
    double* const old = heat;
    heat = next;
    next = old;
    if (step % kStepsPerCheck == 0)
      MPI_Allreduce(&own_change, &change, 1, MPI_DOUBLE, MPI_SUM, domain.grid);
  }
  if (rank == 0) printf("last change: %.6g\n", change);
  free(heat);
  free(next);
  MPI_Finalize();
  return 0;
}
