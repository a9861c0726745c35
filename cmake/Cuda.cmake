# Finds the CUDA toolkit: the machine's own, or the one that scripts/setup.sh put in build/cuda.
# Sets LANEWISE_NVCC, LANEWISE_PTXAS and LANEWISE_CUDA_ROOT, and makes the target cuda_headers.
find_program(LANEWISE_NVCC nvcc REQUIRED
  HINTS ${PROJECT_SOURCE_DIR}/build/cuda/bin
  PATHS $ENV{CUDA_HOME}/bin /usr/local/cuda/bin)
# What was found may be a link or a script, so nvcc itself is asked where it lives.
execute_process(COMMAND ${LANEWISE_NVCC} --dryrun -E -x cu /dev/null OUTPUT_QUIET ERROR_VARIABLE steps)
if(NOT steps MATCHES "#\\$ _HERE_=([^\n]+)")
  message(FATAL_ERROR "${LANEWISE_NVCC} does not work; scripts/setup.sh installs CUDA 13:\n${steps}")
endif()
file(REAL_PATH ${CMAKE_MATCH_1} cuda_bin)
cmake_path(GET cuda_bin PARENT_PATH LANEWISE_CUDA_ROOT)
set(LANEWISE_PTXAS ${cuda_bin}/ptxas)

add_library(cuda_headers INTERFACE)
target_include_directories(cuda_headers SYSTEM INTERFACE ${LANEWISE_CUDA_ROOT}/include)

# lanewise_nvcc(OUTPUT file SOURCES files... [FLAGS flags...]) runs nvcc once. `file` lies in the
# calling folder's build directory, and is built when a target depends on it.
function(lanewise_nvcc)
  cmake_parse_arguments(ARG "" "OUTPUT" "SOURCES;FLAGS" ${ARGN})
  list(TRANSFORM ARG_SOURCES PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/ REGEX "^[^/]")
  file(GLOB headers ${CMAKE_CURRENT_SOURCE_DIR}/*.cuh ${CMAKE_CURRENT_SOURCE_DIR}/*/*.cuh)
  add_custom_command(OUTPUT ${CMAKE_CURRENT_BINARY_DIR}/${ARG_OUTPUT}
    COMMAND ${LANEWISE_NVCC} ${ARG_FLAGS} ${ARG_SOURCES} -o ${ARG_OUTPUT}
    DEPENDS ${ARG_SOURCES} ${headers}
    COMMENT "nvcc ${ARG_OUTPUT}" VERBATIM)
endfunction()
