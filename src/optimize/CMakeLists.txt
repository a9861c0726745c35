lanewise_library(optimize
  PUBLIC lanewise_graph lanewise_jobs lanewise_model lanewise_target
  PRIVATE cuda_headers ${CMAKE_DL_LIBS})
