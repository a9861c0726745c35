# The headers that users include are compiled in, so that `regroup` can put them beside its output.
set(entries "")
foreach(name regroup.cuh regroup_digest.hpp regroup_fatbin.hpp regroup_rounding.hpp
    regroup_tokens.hpp)
  set(header ${PROJECT_SOURCE_DIR}/include/lanewise/${name})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${header})
  file(READ ${header} text)
  string(APPEND entries "{\"${name}\", R\"cuh(${text})cuh\"},\n")
endforeach()
file(CONFIGURE OUTPUT runtime_headers.inc CONTENT "@entries@" @ONLY)

lanewise_library(regroup PUBLIC lanewise_analysis lanewise_optimize PRIVATE lanewise_jobs)
target_include_directories(lanewise_regroup PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
set_source_files_properties(grouping/greedy.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON
  COMPILE_OPTIONS -O3) # for vector code
