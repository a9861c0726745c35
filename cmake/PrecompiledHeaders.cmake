# Precompiled headers. They hold other projects' headers only, so no edit here rebuilds them. A
# target whose flags do not fit the one that it uses fails to compile, through -Winvalid-pch.
set(LANEWISE_COMMON_HEADERS
  <algorithm> <array> <atomic> <bit> <cctype> <charconv> <chrono> <cmath> <cstdint> <cstdio>
  <cstdlib> <cstring> <deque> <filesystem> <functional> <limits> <map> <memory> <mutex> <numeric>
  <optional> <ranges> <set> <span> <string> <string_view> <tuple> <unordered_map> <utility> <variant>
  <vector> <fmt/core.h>)

# Clang cannot share one among targets that differ in optimisation or visibility.
if(NOT CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  set(LANEWISE_PRECOMPILED_HEADERS OFF)
endif()

# lanewise_precompile(TARGET [headers...]) precompiles the common headers and the named ones for a
# target, with its own flags.
function(lanewise_precompile target)
  if(LANEWISE_PRECOMPILED_HEADERS)
    target_precompile_headers(${target} PRIVATE ${LANEWISE_COMMON_HEADERS} ${ARGN})
  endif()
endfunction()

# lanewise_shared_headers(NAME [headers...]) makes a target that only precompiles, for others' use.
function(lanewise_shared_headers name)
  file(CONFIGURE OUTPUT ${name}.cpp CONTENT "")
  add_library(${name} OBJECT EXCLUDE_FROM_ALL ${CMAKE_CURRENT_BINARY_DIR}/${name}.cpp)
  target_link_libraries(${name} PRIVATE fmt::fmt)
  lanewise_precompile(${name} ${ARGN})
endfunction()

# lanewise_reuse_headers(TARGET NAME) has a target use what lanewise_shared_headers(NAME) compiles.
function(lanewise_reuse_headers target name)
  if(LANEWISE_PRECOMPILED_HEADERS)
    target_precompile_headers(${target} REUSE_FROM ${name})
  endif()
endfunction()

lanewise_shared_headers(product_headers)
