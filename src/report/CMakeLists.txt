lanewise_library(report PUBLIC
  lanewise_support
)
