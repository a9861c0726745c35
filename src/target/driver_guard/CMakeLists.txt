add_library(lanewise_driver_guard SHARED driver_guard.cpp)
target_link_libraries(lanewise_driver_guard PRIVATE lanewise_profile ${CMAKE_DL_LIBS})
target_link_options(lanewise_driver_guard PRIVATE LINKER:--exclude-libs,ALL LINKER:--as-needed)
set_target_properties(lanewise_driver_guard PROPERTIES
  OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/lanewise)
