find_package(tomlplusplus REQUIRED)
lanewise_library(target PUBLIC lanewise_profile PRIVATE lanewise_jobs tomlplusplus::tomlplusplus)

configure_file(python/sitecustomize.py ${PROJECT_BINARY_DIR}/lib/lanewise/python/sitecustomize.py COPYONLY)
lanewise_compile_quickly(lanewise_target)
