// Datatypes, and the buffers that they describe.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "mpi/runtime/handles.hpp"

namespace lanewise::mpi::runtime {

// A tree, so that a type of a million pieces is still a few numbers.
struct Datatype {
  struct Part {  // `repeats` runs of `length` elements, `stride` bytes apart
    std::int64_t offset = 0;
    std::int64_t length = 1;
    std::shared_ptr<const Datatype> element;
    std::int64_t repeats = 1;
    std::int64_t stride = 0;
  };
  std::vector<Part> parts;  // none: `size` bytes in a row
  std::int64_t size = 0;
  std::int64_t lower_bound = 0;
  std::int64_t extent = 0;
  std::int64_t alignment = 1;
  int number = 0;  // of a predefined type
};

std::shared_ptr<const Datatype> datatype_of(MPI_Datatype handle);

struct Buffer {
  Buffer() = default;
  Buffer(const void* start, std::int64_t count, MPI_Datatype type);

  std::uint64_t bytes() const { return type ? count * type->size : 0; }
  // `length` elements, from the `first`.
  Buffer slice(std::int64_t first, std::int64_t length) const;
  std::vector<char> pack() const;
  void unpack(std::span<const char> data) const;  // which may be shorter than the buffer

  char* start = nullptr;
  std::int64_t count = 0;
  std::shared_ptr<const Datatype> type;
};

// result = operand `op` result, for `count` elements laid out as `type` says.
void reduce(MPI_Op op, MPI_Datatype type, void* operand, void* result, int count);

// Makes an operation of a Fortran subroutine, which takes its datatype as a number.
int create_fortran_op(MPI_User_function* function);

}  // namespace lanewise::mpi::runtime
