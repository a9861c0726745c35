# These tests use the commands as a user does, and compare with real runs under Open MPI.
add_library(mpi_observer MODULE ../observer/observer.cpp)
target_link_libraries(mpi_observer PRIVATE mpi_headers PkgConfig::OPEN_MPI ${CMAKE_DL_LIBS})

lanewise_test(mpi_commands lanewise_mpi)
add_dependencies(mpi_commands_test lanewise mpi_observer)
target_compile_definitions(mpi_commands_test PRIVATE
  LANEWISE_BUILD="${PROJECT_BINARY_DIR}" LANEWISE_SOURCE="${PROJECT_SOURCE_DIR}"
  LANEWISE_OBSERVER="$<TARGET_FILE:mpi_observer>")
