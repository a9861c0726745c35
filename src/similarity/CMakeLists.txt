find_package(TBB REQUIRED)

lanewise_library(similarity
  PUBLIC lanewise_graph lanewise_sass
  PRIVATE lanewise_profile PkgConfig::xxhash TBB::tbb)
