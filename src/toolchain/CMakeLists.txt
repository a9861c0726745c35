find_package(PkgConfig REQUIRED)
pkg_check_modules(compression REQUIRED IMPORTED_TARGET GLOBAL libzstd liblz4)
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET GLOBAL libxxhash)

lanewise_library(toolchain PUBLIC lanewise_ptx lanewise_support
  PRIVATE PkgConfig::compression PkgConfig::xxhash)
set_source_files_properties(tools.cpp PROPERTIES
  COMPILE_DEFINITIONS LANEWISE_SETUP_DIRECTORY="${PROJECT_SOURCE_DIR}/build")
target_include_directories(lanewise_toolchain PRIVATE ${PROJECT_SOURCE_DIR}/include)
