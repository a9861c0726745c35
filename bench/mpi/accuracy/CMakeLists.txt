lanewise_benchmark(mpi_accuracy lanewise_support)
add_dependencies(mpi_accuracy_bench lanewise lanewise_mpi_tools mpi_observer)
target_compile_definitions(mpi_accuracy_bench PRIVATE
  LANEWISE_PROGRAM="$<TARGET_FILE:lanewise>" LANEWISE_OBSERVER="$<TARGET_FILE:mpi_observer>")
