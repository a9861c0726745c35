# Unity builds. The .cpp files that a target has in one folder are compiled together, so that the
# templates they share are instantiated and optimised once. CMake's own UNITY_BUILD writes absolute
# paths into its files, with which checkouts cannot share ccache's results.

# Whether `source`, an absolute path, can be compiled together with its neighbours.
function(lanewise_can_be_grouped result target source)
  set(${result} FALSE PARENT_SCOPE)
  if(NOT source MATCHES "\\.cpp$" OR NOT EXISTS ${source})
    return()
  endif()
  foreach(property COMPILE_OPTIONS COMPILE_DEFINITIONS INCLUDE_DIRECTORIES GENERATED
      HEADER_FILE_ONLY SKIP_UNITY_BUILD_INCLUSION)
    get_property(value SOURCE ${source} TARGET_DIRECTORY ${target} PROPERTY ${property})
    if(value)
      return()
    endif()
  endforeach()
  # Highway includes such a file again for each instruction set.
  file(STRINGS ${source} highway REGEX "^#include <hwy/foreach_target.h>" LIMIT_COUNT 1)
  if(NOT highway)
    set(${result} TRUE PARENT_SCOPE)
  endif()
endfunction()

# Replaces the target's sources by one file for each folder, in build/unity/TARGET.
function(lanewise_group_sources target)
  get_target_property(sources ${target} SOURCES)
  get_target_property(home ${target} SOURCE_DIR)
  set(folders)
  foreach(source IN LISTS sources)
    cmake_path(ABSOLUTE_PATH source BASE_DIRECTORY ${home} NORMALIZE OUTPUT_VARIABLE path)
    lanewise_can_be_grouped(groupable ${target} ${path})
    if(groupable)
      cmake_path(RELATIVE_PATH path BASE_DIRECTORY ${PROJECT_SOURCE_DIR})
      cmake_path(GET path PARENT_PATH folder)
      string(MAKE_C_IDENTIFIER ${folder} folder)
      list(APPEND folders ${folder})
      list(APPEND members_of_${folder} ${source})
      string(APPEND text_of_${folder} "#include \"${path}\"  // NOLINT(bugprone-suspicious-include)\n")
    endif()
  endforeach()

  list(REMOVE_DUPLICATES folders)
  foreach(folder IN LISTS folders)
    list(LENGTH members_of_${folder} count)
    if(count GREATER 1)
      set(group ${PROJECT_BINARY_DIR}/unity/${target}/${folder}.cpp)
      file(CONFIGURE OUTPUT ${group} CONTENT "${text_of_${folder}}" @ONLY)
      set_property(SOURCE ${group} TARGET_DIRECTORY ${target}
        PROPERTY INCLUDE_DIRECTORIES ${PROJECT_SOURCE_DIR})
      # GCC takes an included .cpp file for a header, where a field of a private type is a mistake.
      set_property(SOURCE ${group} TARGET_DIRECTORY ${target}
        PROPERTY COMPILE_OPTIONS $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
      list(REMOVE_ITEM sources ${members_of_${folder}})
      list(PREPEND sources ${group}) # the longest jobs start first
    endif()
  endforeach()
  set_property(TARGET ${target} PROPERTY SOURCES ${sources})
endfunction()

# Groups the sources of every target in `directory` and below it.
function(lanewise_group_all_sources directory)
  get_directory_property(targets DIRECTORY ${directory} BUILDSYSTEM_TARGETS)
  foreach(target IN LISTS targets)
    get_target_property(type ${target} TYPE)
    if(NOT type MATCHES "UTILITY|INTERFACE_LIBRARY")
      lanewise_group_sources(${target})
    endif()
  endforeach()
  get_directory_property(children DIRECTORY ${directory} SUBDIRECTORIES)
  foreach(child IN LISTS children)
    lanewise_group_all_sources(${child})
  endforeach()
endfunction()

if(LANEWISE_UNITY)
  cmake_language(DEFER CALL lanewise_group_all_sources ${PROJECT_SOURCE_DIR})
endif()
