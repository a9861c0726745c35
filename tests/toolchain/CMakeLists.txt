set(rdc_sources data/accumulate.cu data/triple.cu)
lanewise_nvcc(OUTPUT accumulate.ptx SOURCES data/accumulate.cu FLAGS -ptx -lineinfo -arch=sm_75)
lanewise_nvcc(OUTPUT static_no_ptx SOURCES data/accumulate.cu
  FLAGS -gencode arch=compute_80,code=sm_80 -Xlinker --strip-all)
lanewise_nvcc(OUTPUT librdc.so SOURCES ${rdc_sources}
  FLAGS -rdc=true -arch=sm_80 -lineinfo -shared -Xcompiler -fPIC -cudart shared
    -Xlinker -rpath=${LANEWISE_CUDA_ROOT}/lib64)
add_custom_target(toolchain_test_data DEPENDS accumulate.ptx static_no_ptx librdc.so)

lanewise_test(toolchain lanewise_toolchain ${CMAKE_DL_LIBS})
add_dependencies(toolchain_test toolchain_test_data)
set_target_properties(toolchain_test PROPERTIES ENABLE_EXPORTS ON) # librdc.so registers with it
target_compile_definitions(toolchain_test PRIVATE BUILT_DATA="${CMAKE_CURRENT_BINARY_DIR}")
