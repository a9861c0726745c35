lanewise_library(findings PUBLIC
  lanewise_graph
  lanewise_jobs
  lanewise_model
  lanewise_profile
  lanewise_similarity
)
lanewise_compile_quickly(lanewise_findings)
