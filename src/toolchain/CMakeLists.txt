find_package(PkgConfig REQUIRED)
pkg_check_modules(compression REQUIRED IMPORTED_TARGET GLOBAL libzstd liblz4)

lanewise_library(toolchain PUBLIC lanewise_ptx lanewise_support PRIVATE PkgConfig::compression)
set_source_files_properties(tools.cpp PROPERTIES
  COMPILE_DEFINITIONS LANEWISE_SETUP_DIRECTORY="${PROJECT_SOURCE_DIR}/build")
