! What Fortran programs bring: modules, allocatable arrays, sentinels, handles as numbers, STOP.
module state
  implicit none
  integer :: rank, ranks
  double precision, allocatable :: field(:, :), spare(:, :)
end module state

program ring
  use mpi
  use state
  implicit none
  integer :: error, step, length, rows, which, requests(2), status(MPI_STATUS_SIZE), row, copy, i, j
  double precision :: total

  call mpi_init(error)
  call mpi_comm_dup(MPI_COMM_WORLD, copy, error)
  call mpi_comm_rank(copy, rank, error)
  call mpi_comm_size(copy, ranks, error)
  if (ranks == 1) then
    print *, 'a ring needs', ranks + 1
    stop 4
  end if
  length = rank + 1
  open (2, file='absent.data', status='old', iostat=error)
  if (error == 0) read (2, *) length
  call mpi_allreduce(MPI_IN_PLACE, length, 1, MPI_INTEGER, MPI_SUM, copy, error)
  rows = 100 * length
  allocate (field(rows, length), spare(rows, length))
  field = rank
  call mpi_type_vector(length, 1, rows, MPI_DOUBLE_PRECISION, row, error)
  call mpi_type_commit(row, error)

  do step = 1, 5
    call mpi_irecv(field(1, 1), 1, row, modulo(rank - 1, ranks), step, copy, requests(1), error)
    call mpi_isend(field(rows, 1), 1, row, modulo(rank + 1, ranks), step, copy, requests(2), error)
    call mpi_waitany(2, requests, which, status, error)
    if (requests(which) /= MPI_REQUEST_NULL) call mpi_abort(copy, 1, error)
    call mpi_waitall(2, requests, MPI_STATUSES_IGNORE, error)
    do j = 1, length
      do i = 1, rows
        spare(i, j) = field(i, j) + field(1, j)
      end do
    end do
    field = spare
  end do
  call mpi_reduce(field(rows, length), total, 1, MPI_DOUBLE_PRECISION, MPI_SUM, 0, copy, error)
  if (rank == 0) print '(a, i0)', 'digest ', nint(total)
  call mpi_finalize(error)
  stop
end program ring
