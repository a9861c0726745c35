# How a folder becomes a target. Each function takes the .cpp files that lie in the calling folder.

# Adds those of the named subfolders of `parent` that have a CMakeLists.txt.
function(lanewise_add_folders parent)
  file(GLOB present CONFIGURE_DEPENDS ${parent}/*/CMakeLists.txt)
  foreach(folder IN LISTS ARGN)
    cmake_path(ABSOLUTE_PATH parent NORMALIZE OUTPUT_VARIABLE root)
    cmake_path(APPEND root ${folder} OUTPUT_VARIABLE path)
    if(EXISTS ${path}/CMakeLists.txt)
      add_subdirectory(${path})
    endif()
  endforeach()
endfunction()

# lanewise_library(NAME [PUBLIC libs...] [PRIVATE libs...]) makes lanewise_NAME, subfolders included.
# With OWN_HEADERS it does not use the shared precompiled header, which its flags may not fit.
function(lanewise_library name)
  cmake_parse_arguments(ARG "OWN_HEADERS" "" "PUBLIC;PRIVATE" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  add_library(lanewise_${name} STATIC ${sources})
  target_include_directories(lanewise_${name} PUBLIC ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(lanewise_${name} PUBLIC ${ARG_PUBLIC} PRIVATE ${ARG_PRIVATE})
  if(ARG_OWN_HEADERS)
    lanewise_precompile(lanewise_${name})
  else()
    lanewise_reuse_headers(lanewise_${name} product_headers)
  endif()
endfunction()

# lanewise_compile_quickly(targets...) is for code in which a run spends little of its time.
function(lanewise_compile_quickly)
  foreach(target IN LISTS ARGN)
    target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:-O1>)
  endforeach()
endfunction()

# lanewise_test(NAME libs...) makes the GoogleTest program NAME_test. Its tests run in the calling
# folder, so they open their data files by relative paths, and with a cache in the build folder in
# place of the user's.
function(lanewise_test name)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_executable(${name}_test ${sources})
  target_include_directories(${name}_test PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_compile_options(${name}_test PRIVATE -O0) # compiles three times as fast
  target_link_libraries(${name}_test PRIVATE ${ARGN} GTest::gmock GTest::gtest_main)
  lanewise_reuse_headers(${name}_test test_headers)
  set(label other)
  if(name IN_LIST LANEWISE_CORE_TESTS)
    set(label core)
    add_dependencies(core_tests ${name}_test)
  endif()
  gtest_discover_tests(${name}_test TEST_PREFIX ${name}. DISCOVERY_MODE PRE_TEST
    DISCOVERY_TIMEOUT 60 WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
    PROPERTIES LABELS ${label} ENVIRONMENT LANEWISE_CACHE=${PROJECT_BINARY_DIR}/tests/cache)
endfunction()

# lanewise_benchmark(NAME libs...) makes build/bench/NAME_bench, as part of the target `benchmarks`.
function(lanewise_benchmark name)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_executable(${name}_bench EXCLUDE_FROM_ALL ${sources})
  target_include_directories(${name}_bench PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(${name}_bench PRIVATE ${ARGN})
  set_target_properties(${name}_bench PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)
  add_dependencies(benchmarks ${name}_bench)
endfunction()
