// Starting, ending and asking about MPI itself.
#include <cstdio>

#include "mpi/runtime/handles.hpp"

using namespace lanewise::mpi;
using namespace lanewise::mpi::runtime;

namespace {
constexpr double kClockTick = 1e-9;
constexpr double kClockReadSeconds = 3e-8;  // so that a loop that watches the clock ends
}  // namespace

ompi_predefined_info_t ompi_mpi_info_null{{0}};
ompi_predefined_errhandler_t ompi_mpi_errors_are_fatal{{1}};
ompi_predefined_errhandler_t ompi_mpi_errors_return{{2}};

int MPI_Init(int*, char***) {
  if (self().stage != Rank::Stage::before_init) misuse("MPI_Init was called twice");
  collect_ticks();
  std::erase_if(self().pending,
                [](const Ticks& ticks) { return ticks.counter < world.image->counter_count; });
  self().clock = 0;
  self().stage = Rank::Stage::running;
  return MPI_SUCCESS;
}

int MPI_Init_thread(int* argc, char*** argv, int, int* provided) {
  MPI_Query_thread(provided);
  return MPI_Init(argc, argv);
}

int MPI_Query_thread(int* provided) {
  *provided = MPI_THREAD_MULTIPLE;  // true of a rank that cannot start threads
  return MPI_SUCCESS;
}

int MPI_Finalize() {
  enter_call();
  record(Event::Kind::end, 0);
  self().stage = Rank::Stage::finalized;
  return MPI_SUCCESS;
}

int MPI_Initialized(int* flag) {
  *flag = self().stage != Rank::Stage::before_init;
  return MPI_SUCCESS;
}

int MPI_Finalized(int* flag) {
  *flag = self().stage == Rank::Stage::finalized;
  return MPI_SUCCESS;
}

int MPI_Abort(MPI_Comm, int code) {
  fail(Failure::Kind::rejected, "aborted with code " + std::to_string(code));
}

double MPI_Wtime() {
  collect_ticks();
  return self().clock += kClockReadSeconds;
}

double MPI_Wtick() { return kClockTick; }

int MPI_Get_version(int* version, int* subversion) {
  *version = MPI_VERSION;
  *subversion = MPI_SUBVERSION;
  return MPI_SUCCESS;
}

int MPI_Get_processor_name(char* name, int* length) {
  *length = std::snprintf(name, MPI_MAX_PROCESSOR_NAME, "node%d", node_of(self().number));
  return MPI_SUCCESS;
}

int MPI_Error_string(int code, char* text, int* length) {
  *length = std::snprintf(text, MPI_MAX_ERROR_STRING, "MPI error %d", code);
  return MPI_SUCCESS;
}

// Whatever the handler, a misused call ends the prediction with its place.
int MPI_Comm_set_errhandler(MPI_Comm, MPI_Errhandler) { return MPI_SUCCESS; }
