lanewise_library(findings PUBLIC
  lanewise_graph
  lanewise_model
  lanewise_profile
)
