lanewise_library(jobs PUBLIC lanewise_support Threads::Threads PRIVATE ${CMAKE_DL_LIBS})

# A library of its own, which is loaded only under mpirun, so that `lanewise` runs without MPI.
set_source_files_properties(mpi_link/mpi_link.cpp PROPERTIES HEADER_FILE_ONLY ON)
add_subdirectory(mpi_link)
