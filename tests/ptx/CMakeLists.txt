lanewise_nvcc(OUTPUT lineinfo.ptx SOURCES data/sample.cu FLAGS -ptx -arch=sm_80 -lineinfo)
lanewise_nvcc(OUTPUT debug.ptx SOURCES data/sample.cu FLAGS -ptx -arch=sm_80 -G)
add_custom_target(ptx_test_inputs DEPENDS lineinfo.ptx debug.ptx)

lanewise_test(ptx lanewise_ptx)
add_dependencies(ptx_test ptx_test_inputs)
target_compile_definitions(ptx_test PRIVATE
  PTXAS="${LANEWISE_PTXAS}" COMPILED_DIRECTORY="${CMAKE_CURRENT_BINARY_DIR}")
