lanewise_library(ptx PUBLIC lanewise_support)
