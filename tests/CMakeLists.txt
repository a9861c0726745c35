find_package(GTest REQUIRED)
include(GoogleTest)

add_test(NAME layering COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR}/src
  "-DLAYERS=${LANEWISE_LAYERS}" -P ${CMAKE_CURRENT_SOURCE_DIR}/layering.cmake)

lanewise_add_folders(. ${LANEWISE_LAYERS} fuzz python)
