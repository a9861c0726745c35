# Debian's Python runs these, since that is the one with Debian's Selenium.
file(GLOB tests CONFIGURE_DEPENDS test_*.py)
foreach(path IN LISTS tests)
  cmake_path(GET path STEM name)
  add_test(NAME report.${name} COMMAND /usr/bin/python3 -B -m unittest -v ${name}
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_property(TEST report.${name} PROPERTY ENVIRONMENT
    LANEWISE=$<TARGET_FILE:lanewise> LANEWISE_CACHE=${CMAKE_CURRENT_BINARY_DIR}/cache
    SCREENSHOTS=${CMAKE_CURRENT_BINARY_DIR}/screenshots HAS_MPI=$<TARGET_EXISTS:mpi_compiler>)
endforeach()
