lanewise_nvcc(OUTPUT kernels.ptx SOURCES data/kernels.cu FLAGS -arch=compute_80 -ptx)
add_custom_target(model_test_kernels DEPENDS kernels.ptx)

lanewise_test(model lanewise_model lanewise_jobs cuda_headers)
add_dependencies(model_test model_test_kernels)
target_compile_definitions(model_test PRIVATE
  LANEWISE_KERNELS="${CMAKE_CURRENT_BINARY_DIR}/kernels.ptx")
