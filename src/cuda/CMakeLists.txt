# Makes a shared library in build/lib that exports what the calling folder's exports.map lists. It
# stays loaded to the end, as its threads do.
function(lanewise_cuda_library target)
  target_link_options(${target} PRIVATE
    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map
    LINKER:-z,defs LINKER:-z,nodelete LINKER:-Bsymbolic-functions LINKER:--as-needed)
  set_target_properties(${target} PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
    CXX_VISIBILITY_PRESET default
    BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH $ORIGIN
    LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map ${ARGN})
endfunction()

# lanewise_cuda_table(file rows...) writes a file in the calling folder's build directory.
function(lanewise_cuda_table file)
  list(JOIN ARGN "\n" rows)
  string(REPLACE "<semicolon>" ";" rows "${rows}")
  file(CONFIGURE OUTPUT ${file} CONTENT "${rows}\n")
endfunction()

add_subdirectory(device)
add_subdirectory(runtime)
add_subdirectory(runtime12)
add_subdirectory(driver)
