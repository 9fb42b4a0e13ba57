// Checked kernel launches. Nothing here needs nvcc's syntax, so tests can run it on the host.
#pragma once

#include <cuda_runtime.h>

#include <stdexcept>
#include <string>

#include "math/target.h"

// Pascal lacks this, and copies a kernel's argument instead.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 700
#undef __grid_constant__
#define __grid_constant__
#endif

namespace boxloss::BOXLOSS_TARGET {

constexpr int kThreads = 256;  // per block, in every kernel
constexpr int kWarp = 32;
constexpr int kMostBlocks = 8192;  // in a grid

// The second argument of __launch_bounds__. Left to choose, the assembler spills registers to fit
// one more block. Four blocks leave a float32 thread 64 registers, three 80, and two 128.
template <class T>
constexpr int resident_blocks(int in_float32) {
  return sizeof(T) == 4 ? in_float32 : 1;
}

BOXLOSS_INLINE unsigned lane() { return threadIdx.x % kWarp; }
BOXLOSS_INLINE int64_t warp_index() {
  return blockIdx.x * (kThreads / kWarp) + threadIdx.x / kWarp;
}
BOXLOSS_INLINE int64_t warp_count() { return gridDim.x * (kThreads / kWarp); }

inline void check(cudaError_t status, const char* what) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // so that it is not reported again
  throw std::runtime_error(std::string("boxloss: ") + what + ": " + cudaGetErrorString(status));
}

inline cudaStream_t stream_of(int64_t queue) { return reinterpret_cast<cudaStream_t>(queue); }

// Kernels loop over their tiles, so the grid need not hold them all. Several waves of blocks keep
// the last, partly filled one short.
inline int blocks_for(int64_t tiles) {
  constexpr int kPerMultiprocessor = 32;
  if (tiles <= 1) return 1;
  int device = 0, multiprocessors = 0;
  check(cudaGetDevice(&device), "reading the current device");
  check(cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, device),
        "reading the multiprocessor count");
  return int(
      lesser<int64_t>(tiles, lesser(kPerMultiprocessor * multiprocessors, int(kMostBlocks))));
}

inline int blocks_for_rows(int64_t rows) { return blocks_for(divide_up<int64_t>(rows, kThreads)); }

template <class Call>
void launch(void (*kernel)(Call), int blocks, int64_t queue, Call call) {
  void* arguments[] = {&call};
  check(cudaLaunchKernel(kernel, dim3(blocks), dim3(kThreads), arguments, 0, stream_of(queue)),
        "launching a kernel");
}

}  // namespace boxloss::BOXLOSS_TARGET
