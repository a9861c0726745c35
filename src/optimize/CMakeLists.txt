lanewise_library(optimize
  PUBLIC lanewise_jobs lanewise_model lanewise_target lanewise_transform
  PRIVATE cuda_headers ${CMAKE_DL_LIBS})
