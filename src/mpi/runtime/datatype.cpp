#include "mpi/runtime/datatype.hpp"

#include <algorithm>
#include <complex>
#include <cstring>

namespace lanewise::mpi::runtime {
namespace {

constexpr int kPredefinedTypes = 80;

template <class T>
constexpr std::int64_t kDataBytes = sizeof(T);
template <class A, class B>
constexpr std::int64_t kDataBytes<std::pair<A, B>> = sizeof(A) + sizeof(B);

using Shared = std::shared_ptr<const Datatype>;

Table<Shared> predefined_types() {
  Table<Shared> table("datatype", kPredefinedTypes);
  const auto define = [&](int number, std::int64_t size, std::int64_t extent,
                          std::int64_t alignment) {
    table.define(number,
                 std::make_shared<Datatype>(Datatype{{}, size, 0, extent, alignment, number}));
  };
#define DATATYPE(symbol, number, ...) \
  define(number, kDataBytes<__VA_ARGS__>, sizeof(__VA_ARGS__), alignof(__VA_ARGS__));
#include "mpi/format/datatypes.def"
  return table;
}

Table<Shared> types = predefined_types();

// Calls `visit` on each run of bytes, in the order in which they are sent.
void for_each_run(const Datatype& type, char* start, std::int64_t count,
                  const std::function<void(char*, std::size_t)>& visit) {
  if (type.parts.empty() && type.size == type.extent) return visit(start, count * type.size);
  for (std::int64_t i = 0; i < count; ++i, start += type.extent) {
    if (type.parts.empty()) visit(start, type.size);
    for (const Datatype::Part& part : type.parts) {
      for (std::int64_t run = 0; run < part.repeats; ++run) {
        for_each_run(*part.element, start + part.offset + run * part.stride, part.length, visit);
      }
    }
  }
}

Datatype compose(std::vector<Datatype::Part> parts) {
  Datatype type;
  std::int64_t low = INT64_MAX;
  std::int64_t high = INT64_MIN;
  for (const Datatype::Part& part : parts) {
    if (part.length < 0 || part.repeats < 0) misuse("a count or a length is negative");
    if (part.length == 0 || part.repeats == 0) continue;
    const Datatype& element = *part.element;
    const std::int64_t first = part.offset + element.lower_bound;
    const std::int64_t span = (part.repeats - 1) * part.stride;
    low = std::min(low, first + std::min<std::int64_t>(span, 0));
    high = std::max(high, first + std::max<std::int64_t>(span, 0) + part.length * element.extent);
    type.size += part.repeats * part.length * element.size;
    type.alignment = std::max(type.alignment, element.alignment);
  }
  if (low <= high) {
    type.lower_bound = low;
    type.extent = high - low;
  }
  type.parts = std::move(parts);
  return type;
}

int publish(Datatype type, MPI_Datatype* handle) {
  *handle = handle_of<MPI_Datatype>(types.add(std::make_shared<Datatype>(std::move(type))));
  return MPI_SUCCESS;
}

// A type of `count` parts, where `part_at` gives each.
Datatype listed(int count, const std::function<Datatype::Part(int)>& part_at) {
  std::vector<Datatype::Part> parts;
  parts.reserve(std::max(count, 0));
  for (int i = 0; i < count; ++i) parts.push_back(part_at(i));
  return compose(std::move(parts));
}

}  // namespace

Shared datatype_of(MPI_Datatype handle) { return types.at(handle); }

Buffer::Buffer(const void* start, std::int64_t count, MPI_Datatype type)
    : start(static_cast<char*>(const_cast<void*>(start))), count(count), type(datatype_of(type)) {
  if (count < 0) misuse("the count is " + std::to_string(count));
  if (start == MPI_BOTTOM && this->type->lower_bound > 0 && count > 0) {
    fail(Failure::Kind::unsupported, "used MPI_BOTTOM, which predictors do not support");
  }
}

Buffer Buffer::slice(std::int64_t first, std::int64_t length) const {
  if (length < 0) misuse("a count is " + std::to_string(length));
  Buffer part = *this;
  part.start += first * type->extent;
  part.count = length;
  return part;
}

std::vector<char> Buffer::pack() const {
  std::vector<char> data;
  if (bytes() == 0) return data;
  data.reserve(bytes());
  for_each_run(*type, start, count,
               [&](char* run, std::size_t length) { data.insert(data.end(), run, run + length); });
  return data;
}

void Buffer::unpack(std::span<const char> data) const {
  if (data.empty()) return;
  for_each_run(*type, start, count, [&](char* run, std::size_t length) {
    length = std::min(length, data.size());
    std::memcpy(run, data.data(), length);
    data = data.subspan(length);
  });
}

}  // namespace lanewise::mpi::runtime

using namespace lanewise::mpi::runtime;
using Part = Datatype::Part;

ompi_predefined_datatype_t ompi_mpi_datatype_null{{0}};
#define DATATYPE(symbol, number, ...) ompi_predefined_datatype_t ompi_mpi_##symbol{{number}};
#include "mpi/format/datatypes.def"

int MPI_Type_contiguous(int count, MPI_Datatype old, MPI_Datatype* type) {
  return publish(compose({{0, count, datatype_of(old)}}), type);
}

int MPI_Type_dup(MPI_Datatype old, MPI_Datatype* type) { return publish(*datatype_of(old), type); }

int MPI_Type_create_hvector(int count, int length, MPI_Aint stride, MPI_Datatype old,
                            MPI_Datatype* type) {
  return publish(compose({{0, length, datatype_of(old), count, stride}}), type);
}

int MPI_Type_vector(int count, int length, int stride, MPI_Datatype old, MPI_Datatype* type) {
  return MPI_Type_create_hvector(count, length, stride * datatype_of(old)->extent, old, type);
}

int MPI_Type_indexed(int count, const int lengths[], const int offsets[], MPI_Datatype old,
                     MPI_Datatype* type) {
  const Shared element = datatype_of(old);
  return publish(
      listed(count, [&](int i) { return Part{offsets[i] * element->extent, lengths[i], element}; }),
      type);
}

int MPI_Type_create_hindexed(int count, const int lengths[], const MPI_Aint offsets[],
                             MPI_Datatype old, MPI_Datatype* type) {
  return publish(
      listed(count, [&](int i) { return Part{offsets[i], lengths[i], datatype_of(old)}; }), type);
}

int MPI_Type_create_indexed_block(int count, int length, const int offsets[], MPI_Datatype old,
                                  MPI_Datatype* type) {
  const std::vector<int> lengths(std::max(count, 0), length);
  return MPI_Type_indexed(count, lengths.data(), offsets, old, type);
}

int MPI_Type_create_struct(int count, const int lengths[], const MPI_Aint offsets[],
                           const MPI_Datatype members[], MPI_Datatype* type) {
  Datatype result =
      listed(count, [&](int i) { return Part{offsets[i], lengths[i], datatype_of(members[i])}; });
  result.extent = (result.extent + result.alignment - 1) / result.alignment * result.alignment;
  return publish(std::move(result), type);
}

int MPI_Type_create_subarray(int dimensions, const int sizes[], const int lengths[],
                             const int starts[], int order, MPI_Datatype old, MPI_Datatype* type) {
  Datatype result = *datatype_of(old);
  for (int step = 0; step < dimensions; ++step) {
    const int axis = order == MPI_ORDER_FORTRAN ? step : dimensions - 1 - step;
    const std::int64_t extent = result.extent;
    result = compose({{starts[axis] * extent, lengths[axis], std::make_shared<Datatype>(result)}});
    result.lower_bound = 0;
    result.extent = sizes[axis] * extent;
  }
  return publish(std::move(result), type);
}

int MPI_Type_create_resized(MPI_Datatype old, MPI_Aint lower_bound, MPI_Aint extent,
                            MPI_Datatype* type) {
  Datatype result = compose({{0, 1, datatype_of(old)}});
  result.lower_bound = lower_bound;
  result.extent = extent;
  return publish(std::move(result), type);
}

int MPI_Type_commit(MPI_Datatype* type) {
  datatype_of(*type);
  return MPI_SUCCESS;
}

int MPI_Type_free(MPI_Datatype* type) {
  types.remove(number_of(*type));
  *type = MPI_DATATYPE_NULL;
  return MPI_SUCCESS;
}

int MPI_Type_size(MPI_Datatype type, int* size) {
  *size = static_cast<int>(datatype_of(type)->size);
  return MPI_SUCCESS;
}

int MPI_Type_get_extent(MPI_Datatype type, MPI_Aint* lower_bound, MPI_Aint* extent) {
  *lower_bound = datatype_of(type)->lower_bound;
  *extent = datatype_of(type)->extent;
  return MPI_SUCCESS;
}

int MPI_Get_address(const void* location, MPI_Aint* address) {
  *address = reinterpret_cast<MPI_Aint>(location);
  return MPI_SUCCESS;
}

int MPI_Pack_size(int count, MPI_Datatype type, MPI_Comm, int* size) {
  *size = static_cast<int>(count * datatype_of(type)->size);
  return MPI_SUCCESS;
}

int MPI_Pack(const void* source, int count, MPI_Datatype type, void* packed, int capacity,
             int* position, MPI_Comm) {
  const Buffer buffer(source, count, type);
  if (*position + static_cast<std::int64_t>(buffer.bytes()) > capacity)
    misuse("the packed buffer is too small");
  if (receive_needs_data())
    std::ranges::copy(buffer.pack(), static_cast<char*>(packed) + *position);
  *position += static_cast<int>(buffer.bytes());
  return MPI_SUCCESS;
}

int MPI_Unpack(const void* packed, int capacity, int* position, void* target, int count,
               MPI_Datatype type, MPI_Comm) {
  const Buffer buffer(target, count, type);
  if (*position + static_cast<std::int64_t>(buffer.bytes()) > capacity)
    misuse("the packed buffer is too small");
  if (receive_needs_data())
    buffer.unpack({static_cast<const char*>(packed) + *position, buffer.bytes()});
  *position += static_cast<int>(buffer.bytes());
  return MPI_SUCCESS;
}
