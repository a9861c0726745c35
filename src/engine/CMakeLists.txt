find_package(hwy REQUIRED)
find_package(TBB REQUIRED)

lanewise_library(engine OWN_HEADERS
  PUBLIC lanewise_support lanewise_ptx
  PRIVATE lanewise_graph lanewise_analysis hwy::hwy TBB::tbb)

# On x86 the vector code is built for AVX2 and SSE4. AVX-512 hosts run the AVX2 code: no target is
# shipped that the property tests have not been run on.
target_compile_definitions(lanewise_engine PRIVATE
  "HWY_DISABLED_TARGETS=(HWY_AVX3|HWY_AVX3_DL|HWY_SSSE3|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128)")
# Handlers are short and run back to back, so what a function does on entry and exit shows.
target_compile_options(lanewise_engine PRIVATE -fno-stack-protector -fno-math-errno)
# The scheduler writes small fields and reads them back at once. Merged into vectors, those reads stall.
set_source_files_properties(run/warp.cpp run/warp_sync.cpp run/block.cpp run/gang.cpp
  PROPERTIES COMPILE_OPTIONS -fno-tree-slp-vectorize)
