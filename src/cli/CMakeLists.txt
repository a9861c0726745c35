find_package(CLI11 REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(lanewise ${sources})
set_target_properties(lanewise PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set_source_files_properties(parser.cpp PROPERTIES
  COMPILE_DEFINITIONS LANEWISE_VERSION="${PROJECT_VERSION}"
  COMPILE_OPTIONS -O0) # CLI11 compiles three times as fast, and runs once
set_source_files_properties(analyze_command.cpp PROPERTIES
  COMPILE_DEFINITIONS LANEWISE_VERSION="${PROJECT_VERSION}")
target_link_libraries(lanewise PRIVATE
  CLI11::CLI11
  lanewise_report
  lanewise_target
  lanewise_engine
  lanewise_jobs
  lanewise_toolchain
)

# For builds that want a compiler in one word.
add_custom_command(TARGET lanewise POST_BUILD
  COMMAND ${CMAKE_COMMAND} -E create_symlink lanewise $<TARGET_FILE_DIR:lanewise>/lanewise-nvcc)

# What the program loads at run time.
add_dependencies(lanewise lanewise_cudart lanewise_cudart_12 lanewise_cuda_driver)
