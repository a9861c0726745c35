// CUDA before main and after it, in libraries that come and go, and across fork.
#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../harness/check.cuh"

namespace {
__global__ void increment(int* value) { ++*value; }

int incremented(int* value) {
  increment<<<1, 1>>>(value);
  FINISH();
  return *value;
}

struct UsesCudaThroughout {
  int* value = nullptr;

  UsesCudaThroughout() {
    if (std::getenv("USE_CUDA_BEFORE_MAIN") == nullptr) return;
    value = managed<int>(1);
    CHECK_EQ(incremented(value), 1);
  }
  ~UsesCudaThroughout() {
    if (value == nullptr) return;
    std::printf("the destructor counts %d\n", incremented(value));
    OK(cudaFree(value));
  }
} throughout;

template <typename Body>
void in_a_child(Body body) {
  const pid_t child = fork();
  if (child == 0) {
    body();
    std::exit(0);
  }
  int status = -1;
  CHECK(waitpid(child, &status, 0) == child && status == 0);
}
}  // namespace

CASE(static_objects) {
  if (throughout.value == nullptr) throughout.value = managed<int>(1);
  const int before = *throughout.value;
  CHECK_EQ(incremented(throughout.value), before + 1);
}

CASE(a_child_forked_early_has_a_device) {
  in_a_child([] { CHECK_EQ(incremented(managed<int>(1)), 1); });
  CHECK_EQ(incremented(managed<int>(1)), 1);
}

CASE(a_child_forked_late_has_none) {
  int* value = managed<int>(1);
  CHECK_EQ(incremented(value), 1);
  in_a_child([] { FAILS(cudaErrorInitializationError, cudaDeviceSynchronize()); });
  CHECK_EQ(incremented(value), 2);
}

CASE(a_library_is_loaded_afresh) {
  int* result = managed<int>(1);
  for (int round = 0; round < 3; ++round) {
    void* library = dlopen("$ORIGIN/plugin.so", RTLD_NOW);
    CHECK(library != nullptr);
    const auto launch = reinterpret_cast<void (*)(int*)>(dlsym(library, "plugin_launch"));
    const void* kernel = reinterpret_cast<const void* (*)()>(dlsym(library, "plugin_kernel"))();
    launch(result);
    launch(result);
    FINISH();
    CHECK_EQ(*result, 2);
    CHECK_EQ(dlclose(library), 0);
    void* arguments[] = {&result};
    FAILS(cudaErrorInvalidDeviceFunction, cudaLaunchKernel(kernel, 1, 1, arguments, 0, nullptr));
  }
}
