find_package(GTest REQUIRED)
include(GoogleTest)

add_test(NAME layering COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR}/src
  "-DLAYERS=${LANEWISE_LAYERS}" -P ${CMAKE_CURRENT_SOURCE_DIR}/layering.cmake)

foreach(way install TGZ DEB)
  add_test(NAME install.${way} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/install_test.sh ${PROJECT_BINARY_DIR} ${way})
  set_tests_properties(install.${way} PROPERTIES SKIP_RETURN_CODE 77)
endforeach()

lanewise_add_folders(. ${LANEWISE_LAYERS} fuzz python)
