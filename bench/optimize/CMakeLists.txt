lanewise_benchmark(optimize lanewise_support)
add_dependencies(optimize_bench lanewise)
target_compile_definitions(optimize_bench PRIVATE
  LANEWISE_PROGRAM="$<TARGET_FILE:lanewise>"
  LANEWISE_KERNELS="${CMAKE_CURRENT_SOURCE_DIR}/kernels")
