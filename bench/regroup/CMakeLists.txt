lanewise_benchmark(regroup lanewise_support)
add_dependencies(regroup_bench lanewise)
target_compile_definitions(regroup_bench PRIVATE
  LANEWISE_PROGRAM="$<TARGET_FILE:lanewise>"
  LANEWISE_PROGRAMS="${CMAKE_CURRENT_SOURCE_DIR}/kernels/programs.cu")
