lanewise_benchmark(mpi lanewise_mpi benchmark::benchmark_main)
if(TARGET mpi_observer)
  add_subdirectory(accuracy)
endif()
