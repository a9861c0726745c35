lanewise_library(similarity
  PUBLIC lanewise_graph lanewise_jobs lanewise_toolchain
  PRIVATE lanewise_profile PkgConfig::xxhash)
