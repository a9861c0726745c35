lanewise_library(graph PUBLIC lanewise_support)
