# A shared library, so that all the faces that a process loads have one device between them.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(lanewise_cuda_device SHARED ${sources})
target_link_libraries(lanewise_cuda_device
  PUBLIC cuda_headers lanewise_profile lanewise_engine lanewise_model lanewise_toolchain
  PRIVATE ${CMAKE_DL_LIBS})
lanewise_cuda_library(lanewise_cuda_device)
lanewise_reuse_headers(lanewise_cuda_device product_headers)
