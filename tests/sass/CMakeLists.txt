lanewise_nvcc(OUTPUT accumulate.ptx SOURCES ../toolchain/data/accumulate.cu
  FLAGS -ptx -lineinfo -arch=sm_75)
add_custom_target(sass_test_data DEPENDS accumulate.ptx)

lanewise_test(sass lanewise_sass)
add_dependencies(sass_test sass_test_data)
target_compile_definitions(sass_test PRIVATE BUILT_DATA="${CMAKE_CURRENT_BINARY_DIR}")
