lanewise_library(similarity
  PUBLIC lanewise_graph lanewise_jobs lanewise_sass
  PRIVATE lanewise_profile PkgConfig::xxhash)
