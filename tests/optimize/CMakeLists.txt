lanewise_test(optimize lanewise_optimize lanewise_random_kernels)
add_subdirectory(commands)
add_dependencies(optimize_test fake_nvml)
set_source_files_properties(energy_meter_test.cpp PROPERTIES
  COMPILE_DEFINITIONS LANEWISE_FAKE_NVML="$<TARGET_FILE:fake_nvml>")
