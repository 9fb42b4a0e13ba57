// Every overlap of two sets of boxes. A block prepares a tile of each set in shared memory,
// writes the zeros of far pairs, and then shares the near pairs evenly among its threads.
#include "cuda/backend.h"
#include "cuda/metric.h"

namespace boxloss::BOXLOSS_TARGET {

constexpr int kMostBoxes = kThreads / 2;  // of each set, so that one pass prepares both
constexpr int kMostPairs = 4096;

struct PairwiseCall : MatrixCall {
  int a_tile, b_tile;
  int64_t a_tiles, b_tiles;
};

template <class Geometry, class T>
__global__ void __launch_bounds__(kThreads, resident_blocks<T>(3))
    pairwise_kernel(const __grid_constant__ PairwiseCall call) {
  using Box = typename Metric<Geometry, T>::Box;
  __shared__ SharedBoxes<Box, kMostBoxes> a, b;
  __shared__ uint16_t near[kMostPairs];
  __shared__ unsigned near_count;
  const Metric<Geometry, T> metric(call.formula);

  const int64_t tiles = call.batches * call.a_tiles * call.b_tiles;
  for (int64_t tile = blockIdx.x; tile < tiles; tile += gridDim.x) {
    const int64_t band = tile / call.b_tiles, batch = band / call.a_tiles;
    const int64_t a_first = (band - batch * call.a_tiles) * call.a_tile;
    const int64_t b_first = (tile - band * call.b_tiles) * call.b_tile;
    const int a_count = int(lesser<int64_t>(call.a_tile, call.a_rows - a_first));
    const int b_count = int(lesser<int64_t>(call.b_tile, call.b_rows - b_first));
    T* out = static_cast<T*>(call.values) + (batch * call.a_rows + a_first) * call.b_rows + b_first;

    __syncthreads();
    const int slot = threadIdx.x % kMostBoxes;
    if (threadIdx.x < kMostBoxes) {
      if (slot < a_count) a[slot] = metric.read(call.a, batch * call.a_rows + a_first + slot);
    } else if (slot < b_count) {
      b[slot] = metric.read(call.b, batch * call.b_rows + b_first + slot);
    }
    if (threadIdx.x == 0) near_count = 0;
    __syncthreads();

    unsigned pairs = a_count * b_count;
    if (metric.skips_far_pairs()) {
      for (unsigned pair = threadIdx.x; pair < pairs; pair += kThreads) {
        const unsigned i = pair / b_count, j = pair % b_count;
        if (metric.surely_zero(a[i], b[j])) {
          out[i * call.b_rows + j] = 0;
        } else {
          near[atomicAdd(&near_count, 1u)] = uint16_t(pair);
        }
      }
      __syncthreads();
      pairs = near_count;
    }
    for (unsigned place = threadIdx.x; place < pairs; place += kThreads) {
      const unsigned pair = metric.skips_far_pairs() ? near[place] : place;
      const unsigned i = pair / b_count, j = pair % b_count;
      out[i * call.b_rows + j] = metric(a[i], b[j]);
    }
  }
}

template <class T>
void pairwise(const MatrixCall& matrix, int64_t stream) {
  PairwiseCall call{matrix};
  call.b_tile = int(lesser<int64_t>(kMostBoxes, call.b_rows));
  call.a_tile = lesser(kMostBoxes, kMostPairs / call.b_tile);
  call.a_tiles = divide_up<int64_t>(call.a_rows, call.a_tile);
  call.b_tiles = divide_up<int64_t>(call.b_rows, call.b_tile);
  auto* kernel = pairwise_kernel<Aligned, T>;
  if (call.a.columns == Rotated::kColumns) kernel = pairwise_kernel<Rotated, T>;
  launch(kernel, blocks_for(call.batches * call.a_tiles * call.b_tiles), stream, call);
}

template void pairwise<float>(const MatrixCall&, int64_t);
template void pairwise<double>(const MatrixCall&, int64_t);

}  // namespace boxloss::BOXLOSS_TARGET
