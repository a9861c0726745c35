lanewise_library(findings PUBLIC
  lanewise_graph
  lanewise_profile
)
