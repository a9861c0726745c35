// MPI's handles. Programs are compiled against Open MPI's headers, where a predefined C handle is
// the address of a variable and a Fortran handle is a small number. Here every object has such a
// number; a predefined variable holds it, and any other C handle is the number, made odd.
#pragma once

#include <mpi.h>

#include <cstdint>
#include <deque>
#include <optional>
#include <vector>

#include "mpi/runtime/world.hpp"

namespace lanewise::mpi::runtime {

struct Predefined {
  int number;
};

inline int number_of(const void* handle) {
  const auto bits = reinterpret_cast<std::intptr_t>(handle);
  if (bits % 2 != 0) return static_cast<int>(bits >> 1);
  return handle ? static_cast<const Predefined*>(handle)->number : -1;
}

template <class Handle>
Handle handle_of(int number) {
  return reinterpret_cast<Handle>(std::intptr_t{number} * 2 + 1);
}

// Objects by number. References stay valid until the object is removed.
template <class T>
class Table {
 public:
  Table(const char* noun, int predefined)
      : noun_(noun), slots_(predefined), predefined_(predefined) {}

  void define(int number, T value) { slots_[number] = std::move(value); }

  int add(T value) {
    if (vacant_.empty()) {
      vacant_.push_back(static_cast<int>(slots_.size()));
      slots_.emplace_back();
    }
    const int number = vacant_.back();
    vacant_.pop_back();
    slots_[number] = std::move(value);
    return number;
  }

  T& at(int number) {
    if (number < 0 || number >= static_cast<int>(slots_.size()) || !slots_[number]) {
      misuse(std::string("the ") + noun_ + " is null, freed or not supported");
    }
    return *slots_[number];
  }
  T& at(const void* handle) { return at(number_of(handle)); }

  void remove(int number) {
    at(number);
    if (number < predefined_) return;
    slots_[number].reset();
    vacant_.push_back(number);
  }

 private:
  const char* noun_;
  std::deque<std::optional<T>> slots_;
  std::vector<int> vacant_;
  int predefined_;
};

}  // namespace lanewise::mpi::runtime

#define LANEWISE_PREDEFINED_TYPE(name) \
  struct name : lanewise::mpi::runtime::Predefined {}
LANEWISE_PREDEFINED_TYPE(ompi_predefined_communicator_t);
LANEWISE_PREDEFINED_TYPE(ompi_predefined_datatype_t);
LANEWISE_PREDEFINED_TYPE(ompi_predefined_errhandler_t);
LANEWISE_PREDEFINED_TYPE(ompi_predefined_group_t);
LANEWISE_PREDEFINED_TYPE(ompi_predefined_info_t);
LANEWISE_PREDEFINED_TYPE(ompi_predefined_op_t);
LANEWISE_PREDEFINED_TYPE(ompi_predefined_request_t);
