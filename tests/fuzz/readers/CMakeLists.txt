# Every build compiles the targets, so that they keep up with the readers. The preset `fuzz` links them.
add_library(lanewise_fuzz_readers OBJECT fuzz_readers.cpp)
target_compile_options(lanewise_fuzz_readers PRIVATE -O0)
target_link_libraries(lanewise_fuzz_readers PUBLIC lanewise_sweep)

if(CMAKE_CXX_FLAGS MATCHES "fuzzer-no-link")
  add_executable(fuzz_readers)
  target_link_libraries(fuzz_readers PRIVATE lanewise_fuzz_readers)
  target_link_options(fuzz_readers PRIVATE -fsanitize=fuzzer)
  set_target_properties(fuzz_readers PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
endif()
