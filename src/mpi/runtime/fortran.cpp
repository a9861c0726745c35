// The Fortran bindings. Most follow from the C function's type: every argument comes by reference,
// handles are numbers, and the error code comes last.
#include <algorithm>
#include <array>
#include <cstdarg>
#include <cstring>

#include "mpi/runtime/datatype.hpp"

// The common blocks of mpif.h, which mean something by their addresses.
extern "C" {
[[gnu::visibility("default")]] int mpi_fortran_bottom_;
[[gnu::visibility("default")]] int mpi_fortran_in_place_;
[[gnu::visibility("default")]] MPI_Status mpi_fortran_status_ignore_;
[[gnu::visibility("default")]] MPI_Status mpi_fortran_statuses_ignore_;
}

namespace lanewise::mpi::runtime {
namespace {

template <class T>
concept Handle =
    std::is_same_v<T, MPI_Comm> || std::is_same_v<T, MPI_Datatype> || std::is_same_v<T, MPI_Op> ||
    std::is_same_v<T, MPI_Group> || std::is_same_v<T, MPI_Request> || std::is_same_v<T, MPI_Info> ||
    std::is_same_v<T, MPI_Errhandler>;

void* c_pointer(void* pointer) {
  if (pointer == &mpi_fortran_in_place_) return MPI_IN_PLACE;
  const bool is_null = pointer == &mpi_fortran_bottom_ || pointer == &mpi_fortran_status_ignore_ ||
                       pointer == &mpi_fortran_statuses_ignore_;
  return is_null ? nullptr : pointer;
}

MPI_Status* c_status(void* pointer) { return static_cast<MPI_Status*>(c_pointer(pointer)); }

// One Fortran argument as the C parameter `T`.
template <class T>
struct Argument {
  T get() const {
    if constexpr (Handle<T>) {
      return handle_of<T>(*static_cast<int*>(pointer));
    } else if constexpr (std::is_pointer_v<T>) {
      return static_cast<T>(c_pointer(pointer));
    } else {
      return *static_cast<T*>(pointer);
    }
  }
  void* pointer;
};

// Handles that the call may change, which are written back afterwards.
template <Handle T>
class Handles {
 public:
  Handles(void* numbers, int count)
      : numbers_(static_cast<int*>(numbers)), handles_(std::max(count, 0)) {
    std::transform(numbers_, numbers_ + handles_.size(), handles_.begin(), handle_of<T>);
  }
  Handles(const Handles&) = delete;
  Handles& operator=(const Handles&) = delete;
  ~Handles() { std::transform(handles_.begin(), handles_.end(), numbers_, number_of); }
  T* get() { return handles_.data(); }

 private:
  int* numbers_;
  std::vector<T> handles_;
};
using Requests = Handles<MPI_Request>;

template <Handle T>
struct Argument<T*> : Handles<T> {
  explicit Argument(void* pointer) : Handles<T>(pointer, 1) {}
};

template <class... Parameters>
void call(int (*function)(Parameters...), void* first, std::va_list rest) {
  std::array<void*, sizeof...(Parameters) + 1> pointers{first};
  for (std::size_t i = 1; i < pointers.size(); ++i) pointers[i] = va_arg(rest, void*);
  *static_cast<int*>(pointers.back()) = [&]<std::size_t... I>(std::index_sequence<I...>) {
    return function(Argument<Parameters>{pointers[I]}.get()...);
  }(std::index_sequence_for<Parameters...>());
}

void to_fortran_index(int& index) { index += index == MPI_UNDEFINED ? 0 : 1; }

void pad(char* text, std::size_t capacity, const char* value, int length) {
  std::memset(text, ' ', capacity);
  std::memcpy(text, value, std::min<std::size_t>(capacity, length));
}

}  // namespace

// Linux's calling conventions pass pointers alike to fixed and variadic functions.
#define C_CALL(name, fortran_name, arguments)
#define CALL(name, fortran_name, arguments)                      \
  LANEWISE_EXPORT void mpi_##fortran_name##_(void* first, ...) { \
    std::va_list rest;                                           \
    va_start(rest, first);                                       \
    call(MPI_##name, first, rest);                               \
    va_end(rest);                                                \
  }
#include "mpi/format/calls.def"

LANEWISE_EXPORT void mpi_init_(int* error) { *error = MPI_Init(nullptr, nullptr); }

LANEWISE_EXPORT void mpi_init_thread_(const int* level, int* provided, int* error) {
  *error = MPI_Init_thread(nullptr, nullptr, *level, provided);
}

LANEWISE_EXPORT double mpi_wtime_() { return MPI_Wtime(); }
LANEWISE_EXPORT double mpi_wtick_() { return MPI_Wtick(); }

LANEWISE_EXPORT void mpi_get_processor_name_(char* name, int* length, int* error,
                                             std::size_t capacity) {
  std::array<char, MPI_MAX_PROCESSOR_NAME> text{};
  *error = MPI_Get_processor_name(text.data(), length);
  pad(name, capacity, text.data(), *length);
}

LANEWISE_EXPORT void mpi_error_string_(const int* code, char* message, int* length, int* error,
                                       std::size_t capacity) {
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  *error = MPI_Error_string(*code, text.data(), length);
  pad(message, capacity, text.data(), *length);
}

LANEWISE_EXPORT void mpi_startall_(const int* count, int* requests, int* error) {
  *error = MPI_Startall(*count, Requests(requests, *count).get());
}

LANEWISE_EXPORT void mpi_waitall_(const int* count, int* requests, void* statuses, int* error) {
  *error = MPI_Waitall(*count, Requests(requests, *count).get(), c_status(statuses));
}

LANEWISE_EXPORT void mpi_waitany_(const int* count, int* requests, int* index, void* status,
                                  int* error) {
  *error = MPI_Waitany(*count, Requests(requests, *count).get(), index, c_status(status));
  to_fortran_index(*index);
}

LANEWISE_EXPORT void mpi_waitsome_(const int* count, int* requests, int* finished, int* indices,
                                   void* statuses, int* error) {
  *error =
      MPI_Waitsome(*count, Requests(requests, *count).get(), finished, indices, c_status(statuses));
  for (int i = 0; i < *finished; ++i) to_fortran_index(indices[i]);
}

LANEWISE_EXPORT void mpi_testall_(const int* count, int* requests, int* flag, void* statuses,
                                  int* error) {
  *error = MPI_Testall(*count, Requests(requests, *count).get(), flag, c_status(statuses));
}

LANEWISE_EXPORT void mpi_testany_(const int* count, int* requests, int* index, int* flag,
                                  void* status, int* error) {
  *error = MPI_Testany(*count, Requests(requests, *count).get(), index, flag, c_status(status));
  to_fortran_index(*index);
}

LANEWISE_EXPORT void mpi_op_create_(MPI_User_function* function, const int*, int* op, int* error) {
  *op = create_fortran_op(function);
  *error = MPI_SUCCESS;
}

LANEWISE_EXPORT void mpi_type_create_struct_(const int* count, const int* lengths,
                                             const MPI_Aint* offsets, const int* members, int* type,
                                             int* error) {
  std::vector<MPI_Datatype> handles(std::max(*count, 0));
  std::transform(members, members + handles.size(), handles.begin(), handle_of<MPI_Datatype>);
  *error = MPI_Type_create_struct(*count, lengths, offsets, handles.data(),
                                  Handles<MPI_Datatype>(type, 1).get());
}

}  // namespace lanewise::mpi::runtime
