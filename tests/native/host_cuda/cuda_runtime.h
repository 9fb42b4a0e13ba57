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
void __syncwarp(unsigned = ~0u);

inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
inline int __ffs(unsigned bits) { return __builtin_ffs(int(bits)); }
inline int __clz(unsigned bits) { return bits ? __builtin_clz(bits) : 32; }

template <class T>
T __ldg(const T* address) {
  return *address;
}

void order_atomic(void* address);

// Replaces the value at `address` by update(value), and returns what was there.
template <class T, class Update>
T atomically(T* address, Update update) {
  order_atomic(address);
  T old = __atomic_load_n(address, __ATOMIC_RELAXED);
  while (!__atomic_compare_exchange_n(address, &old, update(old), true, __ATOMIC_RELAXED,
                                      __ATOMIC_RELAXED)) {
  }
  return old;
}

// For the integer types that CUDA has them for.
#define HOST_CUDA_ATOMIC(name, type, result)                      \
  inline type name(type* address, type value) {                   \
    return atomically(address, [=](type old) { return result; }); \
  }
#define HOST_CUDA_ATOMICS(type)                                \
  HOST_CUDA_ATOMIC(atomicAdd, type, old + value)               \
  HOST_CUDA_ATOMIC(atomicOr, type, old | value)                \
  HOST_CUDA_ATOMIC(atomicMin, type, value < old ? value : old) \
  HOST_CUDA_ATOMIC(atomicMax, type, value > old ? value : old)
HOST_CUDA_ATOMICS(int)
HOST_CUDA_ATOMICS(unsigned)
HOST_CUDA_ATOMICS(unsigned long long)

// All 32 lanes of a warp must join a shuffle, a vote or __syncwarp, whatever the mask.
uint64_t shuffle(uint64_t bits, int lane);

template <class T>
T __shfl_sync(unsigned, T value, int lane) {
  uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof value);
  bits = shuffle(bits, lane);
  std::memcpy(&value, &bits, sizeof value);
  return value;
}

template <class T>
T __shfl_down_sync(unsigned mask, T value, int distance) {
  const int lane = threadIdx.x % 32;
  return __shfl_sync(mask, value, lane + distance < 32 ? lane + distance : lane);
}

template <class T>
T __shfl_up_sync(unsigned mask, T value, int distance) {
  const int lane = threadIdx.x % 32;
  return __shfl_sync(mask, value, lane >= distance ? lane - distance : lane);
}

template <class T>
T __shfl_xor_sync(unsigned mask, T value, int flipped) {
  return __shfl_sync(mask, value, threadIdx.x % 32 ^ flipped);
}

unsigned __ballot_sync(unsigned, int predicate);
inline int __any_sync(unsigned mask, int predicate) { return __ballot_sync(mask, predicate) != 0; }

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
