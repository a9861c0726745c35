find_package(TBB REQUIRED)

lanewise_library(similarity
  PUBLIC lanewise_graph lanewise_toolchain
  PRIVATE lanewise_profile PkgConfig::xxhash TBB::tbb)
