find_package(tomlplusplus REQUIRED)

# The device files are compiled in, so that nothing has to be found at run time.
file(GLOB_RECURSE device_files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/devices/*.toml)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${device_files})
set(entries "")
foreach(path IN LISTS device_files)
  cmake_path(GET path STEM name)
  set(is_gpu true)
  if(path MATCHES "/architectures/[^/]+$")
    set(is_gpu false)
  endif()
  file(READ ${path} text)
  string(APPEND entries "{\"${name}\", ${is_gpu}, R\"toml(${text})toml\"},\n")
endforeach()
file(CONFIGURE OUTPUT built_in_devices.inc CONTENT "@entries@" @ONLY)

find_library(CLP_LIBRARY Clp REQUIRED)
find_path(CLP_INCLUDE_DIR Clp_C_Interface.h PATH_SUFFIXES coin coin-or REQUIRED)

lanewise_library(model PUBLIC lanewise_profile lanewise_sass
  PRIVATE tomlplusplus::tomlplusplus ${CLP_LIBRARY})
target_include_directories(lanewise_model SYSTEM PRIVATE ${CLP_INCLUDE_DIR})
target_include_directories(lanewise_model PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
