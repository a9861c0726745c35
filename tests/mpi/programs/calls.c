// Uses the supported calls, and folds all that it receives into a digest. The digest is printed,
// and also sets the length of a last message, so a pruned predictor must get it right as well.
#include <mpi.h>
#include <stddef.h>
#include <stdio.h>

enum { kMost = 64, kLongest = 9973 };

static int rank;
static int size;
static int next;
static int previous;
static unsigned digest;

static void fold(const int* values, int count) {
  for (int i = 0; i < count; ++i) digest = digest * 31 + (unsigned)values[i];
}

static void fill(int* values) {
  for (int i = 0; i < kMost; ++i) values[i] = 100 * rank + i;
}

static void point_to_point(void) {
  int out[kMost];
  int in[kMost] = {0};
  int number = 0;
  MPI_Status status;
  MPI_Request requests[2];
  fill(out);
  MPI_Sendrecv(out, rank + 1, MPI_INT, next, 1, in, kMost, MPI_INT, MPI_ANY_SOURCE, 1,
               MPI_COMM_WORLD, &status);
  MPI_Get_count(&status, MPI_INT, &number);
  fold(in, number);
  fold(&status.MPI_SOURCE, 1);
  MPI_Sendrecv_replace(in, 3, MPI_INT, next, 2, previous, 2, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  fold(in, 3);

  MPI_Issend(out + 5, 2, MPI_INT, previous, 3, MPI_COMM_WORLD, &requests[0]);
  MPI_Probe(next, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
  MPI_Irecv(in, 2, MPI_INT, next, status.MPI_TAG, MPI_COMM_WORLD, &requests[1]);
  MPI_Waitany(2, requests, &number, MPI_STATUS_IGNORE);
  for (int done = 0; !done;) MPI_Testall(2, requests, &done, MPI_STATUSES_IGNORE);
  fold(in, 2);
  MPI_Send(out, 9, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_WORLD);
}

// NOLINTNEXTLINE(readability-non-const-parameter): MPI fixes the signature
static void append_digits(void* in, void* inout, int* count, MPI_Datatype* type) {
  (void)type;
  for (int i = 0; i < *count; ++i) ((int*)inout)[i] += 10 * ((int*)in)[i] % 1000;
}

static void reductions(void) {
  int out[kMost];
  int in[kMost] = {0};
  int counts[kMost];
  fill(out);
  MPI_Reduce(out, in, 3, MPI_INT, MPI_MAX, size - 1, MPI_COMM_WORLD);
  MPI_Allreduce(MPI_IN_PLACE, in, 3, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  MPI_Scan(out, in + 3, 2, MPI_INT, MPI_BXOR, MPI_COMM_WORLD);
  MPI_Exscan(out, in + 5, 2, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  fold(in, rank == 0 ? 5 : 7);
  for (int i = 0; i < size; ++i) counts[i] = i + 1;
  MPI_Reduce_scatter(out, in, counts, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  fold(in, rank + 1);
  MPI_Reduce_scatter_block(out, in, 2, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
  fold(in, 2);

  struct {
    double value;
    int owner;
  } best[2] = {{rank % 2, rank}, {-rank, rank}};
  MPI_Allreduce(MPI_IN_PLACE, best, 2, MPI_DOUBLE_INT, MPI_MAXLOC, MPI_COMM_WORLD);
  fold(&best[0].owner, 1);
  fold(&best[1].owner, 1);

  MPI_Comm pair;
  MPI_Op op;
  MPI_Comm_split(MPI_COMM_WORLD, rank / 2, -rank, &pair);
  MPI_Op_create(append_digits, 0, &op);
  MPI_Allreduce(out + 1, in, 1, MPI_INT, op, pair);
  fold(in, 1);
  MPI_Op_free(&op);
  MPI_Comm_free(&pair);
}

static void movements(void) {
  int out[kMost];
  int in[kMost] = {0};
  int counts[kMost];
  int offsets[kMost];
  int mine[kMost];
  int places[kMost];
  fill(out);
  for (int i = 0; i < size; ++i) {
    counts[i] = i + 1;
    offsets[i] = (size - 1 - i) * size;
    mine[i] = rank + 1;
    places[i] = i;
  }
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Bcast(out, 2, MPI_INT, size - 1, MPI_COMM_WORLD);
  MPI_Gather(out + 1, 2, MPI_INT, in, 2, MPI_INT, 0, MPI_COMM_WORLD);
  MPI_Scatter(in, 1, MPI_INT, out, 1, MPI_INT, 0, MPI_COMM_WORLD);
  MPI_Gatherv(out, rank + 1, MPI_INT, in, counts, offsets, MPI_INT, 0, MPI_COMM_WORLD);
  fold(in, kMost);
  MPI_Scatterv(out, counts, offsets, MPI_INT, in, rank + 1, MPI_INT, size - 1, MPI_COMM_WORLD);
  MPI_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, in, 1, MPI_INT, MPI_COMM_WORLD);
  fold(in, kMost);
  MPI_Allgatherv(out, rank + 1, MPI_INT, in, counts, offsets, MPI_INT, MPI_COMM_WORLD);
  MPI_Alltoall(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, in, 2, MPI_INT, MPI_COMM_WORLD);
  fold(in, kMost);
  MPI_Alltoallv(out, mine, places, MPI_INT, in, counts, offsets, MPI_INT, MPI_COMM_WORLD);
  fold(in, kMost);
}

static void topologies(void) {
  int shape[2] = {0, 0};
  const int wraps[2] = {1, 0};
  const int keep[2] = {0, 1};
  int facts[8] = {0};
  MPI_Comm grid;
  MPI_Comm row;
  MPI_Dims_create(size, 2, shape);
  MPI_Cart_create(MPI_COMM_WORLD, 2, shape, wraps, 0, &grid);
  MPI_Cart_shift(grid, 0, 1, &facts[0], &facts[1]);
  MPI_Cart_shift(grid, 1, 1, &facts[2], &facts[3]);
  MPI_Cart_coords(grid, rank, 2, &facts[4]);
  MPI_Cart_sub(grid, keep, &row);
  MPI_Allreduce(&rank, &facts[6], 1, MPI_INT, MPI_SUM, row);

  MPI_Group all;
  MPI_Group others;
  MPI_Comm rest;
  const int first = 0;
  MPI_Comm_group(MPI_COMM_WORLD, &all);
  MPI_Group_excl(all, 1, &first, &others);
  MPI_Comm_create(MPI_COMM_WORLD, others, &rest);
  if (rest != MPI_COMM_NULL) MPI_Comm_rank(rest, &facts[7]);
  fold(facts, 8);
}

static void pass_on(MPI_Datatype type) {
  int out[kMost];
  int in[kMost] = {0};
  MPI_Aint bounds[2];
  fill(out);
  MPI_Type_commit(&type);
  MPI_Type_get_extent(type, &bounds[0], &bounds[1]);
  MPI_Sendrecv(out, 2, type, next, 4, in, 2, type, previous, 4, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  in[kMost - 1] = (int)(100 * bounds[0] + bounds[1]);
  fold(in, kMost);
  MPI_Type_free(&type);
}

static void datatypes(void) {
  const int lengths[2] = {2, 1};
  const int offsets[2] = {5, 1};
  const int whole[2] = {4, 6};
  const int part[2] = {2, 3};
  const int corner[2] = {1, 2};
  const MPI_Aint bytes[2] = {0, 16};
  const MPI_Datatype members[2] = {MPI_DOUBLE, MPI_INT};
  MPI_Datatype type;
  MPI_Datatype inner;
  MPI_Type_vector(3, 2, 4, MPI_INT, &type);
  pass_on(type);
  MPI_Type_indexed(2, lengths, offsets, MPI_INT, &type);
  pass_on(type);
  MPI_Type_create_struct(2, lengths, bytes, members, &type);
  pass_on(type);
  MPI_Type_create_subarray(2, whole, part, corner, MPI_ORDER_C, MPI_INT, &type);
  pass_on(type);
  MPI_Type_create_subarray(2, whole, part, corner, MPI_ORDER_FORTRAN, MPI_INT, &type);
  pass_on(type);
  MPI_Type_contiguous(2, MPI_INT, &inner);
  MPI_Type_create_resized(inner, 0, 12, &type);
  pass_on(type);

  char packed[kMost];
  int unpacked = 0;
  int position = 0;
  MPI_Pack(&rank, 1, MPI_INT, packed, kMost, &position, MPI_COMM_WORLD);
  MPI_Bcast(packed, position, MPI_PACKED, size - 1, MPI_COMM_WORLD);
  position = 0;
  MPI_Unpack(packed, kMost, &position, &unpacked, 1, MPI_INT, MPI_COMM_WORLD);
  fold(&unpacked, 1);
}

int main(int argc, char** argv) {
  static char out[kLongest];
  static char in[kLongest];
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  next = (rank + 1) % size;
  previous = (rank + size - 1) % size;
  point_to_point();
  reductions();
  movements();
  topologies();
  datatypes();
  MPI_Sendrecv(out, (int)(digest % kLongest), MPI_CHAR, next, 5, in, kLongest, MPI_CHAR, previous,
               5, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  MPI_Allreduce(MPI_IN_PLACE, &digest, 1, MPI_UNSIGNED, MPI_BXOR, MPI_COMM_WORLD);
  if (rank == 0) printf("digest %u\n", digest);
  MPI_Finalize();
  return 0;
}
