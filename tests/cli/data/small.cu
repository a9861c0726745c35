// The least CUDA program. It ignores every error.
#include <cstdio>

#ifndef VALUE
#define VALUE 7
#endif

__global__ void answer() { printf("answer %d\n", VALUE); }

int main(int argc, char** argv) {
  answer<<<1, 1>>>();
  cudaDeviceSynchronize();
  for (int i = 1; i < argc; ++i) std::printf("[%s]\n", argv[i]);
}
