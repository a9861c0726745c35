// Streams, events, host functions and host threads. Built with --default-stream per-thread.
#include <pthread.h>
#include <semaphore.h>
#include <unistd.h>

#include "../harness/check.cuh"

namespace {
__global__ void append_digit(int* number, int digit) { *number = *number * 10 + digit; }

__managed__ int first_used_on_the_host = 4;

pthread_t start(void* (*body)(void*), void* data) {
  pthread_t thread;
  CHECK_EQ(pthread_create(&thread, nullptr, body, data), 0);
  return thread;
}
}  // namespace

CASE(work_keeps_its_order_across_streams) {
  int* number = managed<int>(1);
  cudaStream_t first, second;
  cudaEvent_t handed_over;
  OK(cudaStreamCreate(&first));
  OK(cudaStreamCreateWithFlags(&second, cudaStreamNonBlocking));
  OK(cudaEventCreateWithFlags(&handed_over, cudaEventDisableTiming));
  append_digit<<<1, 1, 0, first>>>(number, 1);
  OK(cudaLaunchHostFunc(first, [](void* data) { *static_cast<int*>(data) += 1; }, number));
  OK(cudaEventRecord(handed_over, first));
  OK(cudaStreamWaitEvent(second, handed_over));
  append_digit<<<1, 1, 0, second>>>(number, 3);
  const auto callback = [](cudaStream_t, cudaError_t status, void* data) {
    OK(status);
    *static_cast<int*>(data) *= first_used_on_the_host;
    CHECK_EQ(cudaDeviceSynchronize(), cudaErrorNotPermitted);
  };
  OK(cudaStreamAddCallback(second, callback, number, 0));
  OK(cudaStreamSynchronize(second));
  CHECK_EQ(*number, 92);
}

CASE(stream_properties) {
  cudaStream_t stream, copy;
  int least, greatest, priority;
  unsigned flags;
  OK(cudaDeviceGetStreamPriorityRange(&least, &greatest));
  CHECK(greatest < least);
  OK(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, -1000));
  OK(cudaStreamGetPriority(stream, &priority));
  CHECK_EQ(priority, greatest);
  OK(cudaStreamGetFlags(stream, &flags));
  CHECK_EQ(flags, cudaStreamNonBlocking);
  FAILS(cudaErrorInvalidValue, cudaStreamCreateWithFlags(&copy, 0x40));

  cudaStreamAttrValue value = {};
  value.syncPolicy = cudaSyncPolicyYield;
  OK(cudaStreamSetAttribute(stream, cudaStreamAttributeSynchronizationPolicy, &value));
  OK(cudaStreamCreate(&copy));
  OK(cudaStreamCopyAttributes(copy, stream));
  value = {};
  OK(cudaStreamGetAttribute(copy, cudaStreamAttributeSynchronizationPolicy, &value));
  CHECK_EQ(value.syncPolicy, cudaSyncPolicyYield);
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusActive;
  OK(cudaStreamIsCapturing(stream, &status));
  CHECK_EQ(status, cudaStreamCaptureStatusNone);

  OK(cudaStreamDestroy(stream));
  FAILS(cudaErrorInvalidResourceHandle, cudaStreamSynchronize(stream));
  FAILS(cudaErrorInvalidResourceHandle, cudaStreamDestroy(nullptr));
  append_digit<<<1, 1, 0, stream>>>(nullptr, 0);
  CHECK_EQ(cudaGetLastError(), cudaErrorInvalidResourceHandle);
}

CASE(each_thread_has_a_default_stream) {
  unsigned long long legacy, own, by_null, other;
  OK(cudaStreamGetId(cudaStreamLegacy, &legacy));
  OK(cudaStreamGetId(cudaStreamPerThread, &own));
  OK(cudaStreamGetId(nullptr, &by_null));
  const auto ask = [](void* id) -> void* {
    OK(cudaStreamGetId(nullptr, static_cast<unsigned long long*>(id)));
    return nullptr;
  };
  pthread_join(start(ask, &other), nullptr);
  CHECK(by_null == own && own != legacy && other != own && other != legacy);
}

CASE(events_measure_time) {
  cudaEvent_t before, after, untimed;
  float milliseconds;
  OK(cudaEventCreate(&before));
  OK(cudaEventCreate(&after));
  OK(cudaEventCreateWithFlags(&untimed, cudaEventDisableTiming));
  OK(cudaEventQuery(before));
  OK(cudaEventRecord(before));
  FAILS(cudaErrorInvalidResourceHandle, cudaEventElapsedTime(&milliseconds, before, after));
  OK(cudaLaunchHostFunc(nullptr, [](void*) { usleep(20000); }, nullptr));
  OK(cudaEventRecord(after));
  OK(cudaEventRecord(untimed));
  OK(cudaEventSynchronize(untimed));
  OK(cudaEventElapsedTime(&milliseconds, before, after));
  CHECK(milliseconds >= 19);
  FAILS(cudaErrorInvalidResourceHandle, cudaEventElapsedTime(&milliseconds, before, untimed));
  OK(cudaEventDestroy(before));
  FAILS(cudaErrorInvalidResourceHandle, cudaEventRecord(before));
  FAILS(cudaErrorInvalidValue, cudaEventCreateWithFlags(&before, cudaEventInterprocess));
}

CASE(other_threads_wait_for_a_host_function) {
  static sem_t started, may_end;
  static cudaStream_t stream;
  sem_init(&started, 0, 0);
  sem_init(&may_end, 0, 0);
  OK(cudaStreamCreate(&stream));
  int* number = managed<int>(1);
  const auto enqueue = [](void* data) -> void* {
    const auto slow = [](void* data) {
      sem_post(&started);
      sem_wait(&may_end);
      usleep(20000);
      *static_cast<int*>(data) = 1;
    };
    OK(cudaLaunchHostFunc(stream, slow, data));
    return nullptr;
  };
  const pthread_t thread = start(enqueue, number);
  sem_wait(&started);
  CHECK_EQ(cudaStreamQuery(stream), cudaErrorNotReady);
  OK(cudaGetLastError());
  OK(cudaStreamSynchronize(cudaStreamPerThread));
  sem_post(&may_end);
  append_digit<<<1, 1, 0, stream>>>(number, 2);
  FINISH();
  CHECK_EQ(*number, 12);
  pthread_join(thread, nullptr);
}

CASE(many_threads_at_once) {
  const auto work = [](void* data) -> void* {
    const int digit = *static_cast<int*>(data);
    for (int round = 0; round < 100; ++round) {
      int *number, result = round;
      OK(cudaMalloc(&number, sizeof(int)));
      OK(cudaMemcpyAsync(number, &result, sizeof(int), cudaMemcpyHostToDevice));
      append_digit<<<1, 1>>>(number, digit);
      OK(cudaMemcpy(&result, number, sizeof(int), cudaMemcpyDeviceToHost));
      CHECK_EQ(result, 10 * round + digit);
      OK(cudaFree(number));
      // The last error is the thread's own.
      if (digit == 1) CHECK_EQ(cudaSetDevice(9), cudaErrorInvalidDevice);
      CHECK_EQ(cudaPeekAtLastError(), digit == 1 ? cudaErrorInvalidDevice : cudaSuccess);
    }
    return nullptr;
  };
  int digits[] = {1, 2, 3, 4};
  pthread_t threads[4];
  for (int i = 0; i < 4; ++i) threads[i] = start(work, &digits[i]);
  for (const pthread_t thread : threads) pthread_join(thread, nullptr);
}
