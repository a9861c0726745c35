find_package(TBB REQUIRED)

# The header that users include is compiled in, so that `regroup` can put it beside its output.
set(header ${PROJECT_SOURCE_DIR}/include/lanewise/regroup.cuh)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${header})
file(READ ${header} text)
file(CONFIGURE OUTPUT regroup_cuh.inc CONTENT "R\"cuh(@text@)cuh\"" @ONLY)

lanewise_library(regroup PUBLIC lanewise_analysis lanewise_optimize PRIVATE TBB::tbb)
target_include_directories(lanewise_regroup PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
set_source_files_properties(grouping/greedy.cpp PROPERTIES COMPILE_OPTIONS -O3) # for vector code
