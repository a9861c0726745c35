# The pages' scripts and styles are compiled in, so that nothing has to be found at run time.
file(GLOB assets CONFIGURE_DEPENDS
  ${CMAKE_CURRENT_LIST_DIR}/assets/*/*.js ${CMAKE_CURRENT_LIST_DIR}/assets/*/*.css)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${assets})
set(entries "")
foreach(path IN LISTS assets)
  cmake_path(GET path EXTENSION extension)
  cmake_path(GET path PARENT_PATH folder)
  cmake_path(GET folder FILENAME folder)
  file(READ ${path} text)
  string(APPEND entries "{\"${folder}\", \"${extension}\", R\"asset(${text})asset\"},\n")
endforeach()
file(CONFIGURE OUTPUT html_assets.inc CONTENT "@entries@" @ONLY)
target_include_directories(lanewise_report PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
