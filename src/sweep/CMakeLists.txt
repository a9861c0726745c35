lanewise_library(sweep PUBLIC lanewise_jobs lanewise_model lanewise_target PRIVATE PkgConfig::xxhash)
lanewise_compile_quickly(lanewise_sweep) # a sweep's time goes to nvcc and the engine

file(GLOB_RECURSE engine_sources CONFIGURE_DEPENDS ../support/* ../jobs/* ../graph/* ../ptx/*
  ../toolchain/* ../analysis/* ../engine/* ../check/* ../profile/* ../target/* evaluate.* launch_key.*)
add_custom_command(OUTPUT engine_digest.cpp
  COMMAND ${CMAKE_COMMAND} "-DFILES=${engine_sources}" -P ${CMAKE_CURRENT_SOURCE_DIR}/engine_digest.cmake
  DEPENDS ${engine_sources} engine_digest.cmake VERBATIM)
target_sources(lanewise_sweep PRIVATE engine_digest.cpp)
