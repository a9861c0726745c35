# The lists of entry points and of error codes are read from the toolkit, so they cannot fall behind.
find_file(LANEWISE_NVIDIA_CUDART libcudart.so.13 REQUIRED
  HINTS ${LANEWISE_CUDA_ROOT}/lib64 ${LANEWISE_CUDA_ROOT}/lib
  PATHS /usr/lib/${CMAKE_LIBRARY_ARCHITECTURE} NO_SYSTEM_ENVIRONMENT_PATH)
execute_process(COMMAND ${CMAKE_NM} --dynamic --defined-only ${LANEWISE_NVIDIA_CUDART}
  OUTPUT_VARIABLE symbols COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL " [TW] _*cuda[A-Za-z0-9_]+" entry_points "${symbols}")
list(TRANSFORM entry_points REPLACE " [TW] (.+)" "LANEWISE_ENTRY(\\1)")
list(REMOVE_DUPLICATES entry_points)

set(enumerator "^ +(cudaSuccess|cudaError[A-Za-z0-9]+) += .*")
file(STRINGS ${LANEWISE_CUDA_ROOT}/include/driver_types.h error_names REGEX ${enumerator})
list(TRANSFORM error_names REPLACE ${enumerator} "LANEWISE_ERROR(\\1)")

foreach(table entry_points error_names)
  list(JOIN ${table} "\n" rows)
  file(CONFIGURE OUTPUT ${table}.def CONTENT "${rows}\n")
endforeach()

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(lanewise_cudart SHARED ${sources})
target_include_directories(lanewise_cudart PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(lanewise_cudart PRIVATE lanewise_cuda_device ${CMAKE_DL_LIBS})
# exports.map decides what is visible. The library stays loaded to the end, as its threads do.
target_link_options(lanewise_cudart PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map
  LINKER:-z,defs LINKER:-z,nodelete LINKER:-Bsymbolic-functions)
set_target_properties(lanewise_cudart PROPERTIES
  OUTPUT_NAME cudart SOVERSION 13
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
  CXX_VISIBILITY_PRESET default
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
