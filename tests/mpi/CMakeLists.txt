lanewise_test(mpi lanewise_mpi)
if(TARGET mpi_compiler)
  add_subdirectory(commands)
endif()
