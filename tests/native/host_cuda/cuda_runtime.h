// Enough of CUDA to compile csrc/cuda/ unchanged as C++ and run it on the host.
// Each CUDA thread is a fiber. Two blocks run at once, each on a thread of the host.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#define __global__
#define __grid_constant__
#define __launch_bounds__(...)
#define __shared__ static thread_local

struct dim3 {
  unsigned x = 1;
  dim3() = default;
  explicit constexpr dim3(unsigned x) : x(x) {}
};

struct alignas(16) uint4 {
  unsigned x, y, z, w;
};

extern thread_local dim3 threadIdx, blockIdx, gridDim;

int __syncthreads_or(int predicate);
inline void __syncthreads() { __syncthreads_or(0); }
void __threadfence();
unsigned atomicAdd(unsigned* address, unsigned value);
uint64_t shuffle_down(uint64_t bits, int distance);

template <class T>
T __ldg(const T* address) {
  return *address;
}

template <class T>
T __shfl_down_sync(unsigned, T value, int distance) {
  uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof value);
  bits = shuffle_down(bits, distance);
  std::memcpy(&value, &bits, sizeof value);
  return value;
}

enum cudaError_t { cudaSuccess, cudaErrorInvalidConfiguration, cudaErrorMemoryAllocation };
enum cudaDeviceAttr { cudaDevAttrMultiProcessorCount };
struct cudaFuncAttributes {};
using cudaStream_t = struct Stream*;

inline cudaError_t cudaGetLastError() { return cudaSuccess; }
inline const char* cudaGetErrorString(cudaError_t) { return "invalid configuration argument"; }
inline cudaError_t cudaFuncGetAttributes(cudaFuncAttributes*, void (*)()) { return cudaSuccess; }

inline cudaError_t cudaGetDevice(int* device) {
  *device = 0;
  return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr, int device);
cudaError_t cudaMemsetAsync(void* address, int value, size_t bytes, cudaStream_t stream);
cudaError_t run_grid(void (*body)(void*), void* state, dim3 grid, dim3 block, cudaStream_t stream);

template <class Call>
cudaError_t cudaLaunchKernel(void (*kernel)(Call), dim3 grid, dim3 block, void** arguments, size_t,
                             cudaStream_t stream) {
  auto body = [=] { kernel(*static_cast<Call*>(arguments[0])); };
  return run_grid([](void* state) { (*static_cast<decltype(body)*>(state))(); }, &body, grid, block,
                  stream);
}
