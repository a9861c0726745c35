find_package(tomlplusplus REQUIRED)
lanewise_library(target PUBLIC lanewise_profile PRIVATE lanewise_jobs tomlplusplus::tomlplusplus)

# A library of its own, and no part of the one above.
set_source_files_properties(driver_guard/driver_guard.cpp PROPERTIES HEADER_FILE_ONLY ON)
add_subdirectory(driver_guard)
