// The CUDA backend's table, and the check that this build can run on the current device.
#include "cuda/backend.h"
#include "cuda/launch.h"

namespace boxloss::cuda {

extern const Backend kBackend = {
    BOXLOSS_IN_PRECISION(forward),
    BOXLOSS_IN_PRECISION(backward),
    nullptr,
    BOXLOSS_IN_PRECISION(block),
    BOXLOSS_IN_PRECISION(pairwise),
    BOXLOSS_IN_PRECISION(top_overlaps),
    forward_scratch,
    top_scratch,
};

__global__ void probe_kernel() {}

// Empty if the kernels can run. Loading one fails on an old driver, or a card that was not built
// for.
const char* problem() {
  cudaFuncAttributes attributes;
  const cudaError_t status = cudaFuncGetAttributes(&attributes, probe_kernel);
  cudaGetLastError();
  // The answer is kept, and a card that is full now may not be later.
  return status == cudaSuccess || status == cudaErrorMemoryAllocation ? ""
                                                                      : cudaGetErrorString(status);
}

}  // namespace boxloss::cuda
