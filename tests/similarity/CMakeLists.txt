lanewise_nvcc(OUTPUT kernels.fatbin SOURCES data/kernels.cu
  FLAGS -fatbin -lineinfo -gencode arch=compute_75,code=[sm_75,compute_75]
    -gencode arch=compute_90,code=sm_90 -gencode arch=compute_120,code=sm_120)
add_custom_target(similarity_test_data DEPENDS kernels.fatbin)

lanewise_test(similarity lanewise_similarity)
add_dependencies(similarity_test similarity_test_data lanewise)
target_compile_definitions(similarity_test PRIVATE
  LANEWISE_TEST_BUILD="${CMAKE_CURRENT_BINARY_DIR}"
  LANEWISE_TEST_DATA="${CMAKE_CURRENT_SOURCE_DIR}/data"
  LANEWISE_PROGRAM="$<TARGET_FILE:lanewise>")
