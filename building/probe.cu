// If an nvcc can compile and link this, it works with the host's compiler, headers and libraries.
#include <cuda_fp16.h>

#include <cmath>
#include <stdexcept>
#include <string>

__global__ void root(__half* value) { *value = __float2half(sqrtf(__half2float(*value))); }

int main() { return cudaGetLastError(); }
