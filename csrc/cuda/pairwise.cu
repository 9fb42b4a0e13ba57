// Every overlap of two sets of boxes. A block prepares a tile of each set in shared memory,
// writes the zeros of far pairs, and then shares the near pairs evenly among its threads.
#include "backend.h"
#include "cuda/metric.h"

namespace boxloss::BOXLOSS_TARGET {

constexpr int kMostBoxes = kThreads / 2;  // of each set, so that one pass prepares both
constexpr int kMostPairs = 4096;

struct PairwiseCall : MatrixCall {
  int a_tile, b_tile;
  int64_t a_tiles, b_tiles;
};

template <class L, class T>
__global__ void __launch_bounds__(kThreads, resident_blocks<T>(2))
    pairwise_kernel(const __grid_constant__ PairwiseCall call) {
  using Kind = typename L::Kind;
  __shared__ SharedArray<typename Evaluator<L, T>::Box, 2 * kMostBoxes> boxes;  // a's, then b's
  __shared__ SharedArray<Extent<Lanes<T>>, 2 * kMostBoxes> extents;
  __shared__ uint16_t near[kMostPairs];
  __shared__ unsigned near_count;
  const Evaluator<L, T> metric(call.formula);

  const int64_t tiles = call.batches * call.a_tiles * call.b_tiles;
  for (int64_t tile = blockIdx.x; tile < tiles; tile += gridDim.x) {
    const int64_t band = tile / call.b_tiles, batch = band / call.a_tiles;
    const int64_t a_first = (band - batch * call.a_tiles) * call.a_tile;
    const int64_t b_first = (tile - band * call.b_tiles) * call.b_tile;
    const int a_count = int(lesser<int64_t>(call.a_tile, call.a_rows - a_first));
    const int b_count = int(lesser<int64_t>(call.b_tile, call.b_rows - b_first));
    const int64_t corner = (batch * call.a_rows + a_first) * call.b_rows + b_first;

    __syncthreads();
    const int slot = threadIdx.x % kMostBoxes;
    const bool of_a = threadIdx.x < kMostBoxes;
    if (slot < (of_a ? a_count : b_count)) {
      const int64_t first = of_a ? batch * call.a_rows + a_first : batch * call.b_rows + b_first;
      const auto box = read_box<Kind, T>(of_a ? call.a : call.b, first + slot, call.formula.format);
      boxes[threadIdx.x] = box;
      if constexpr (kSkipsFarPairs<L>)
        extents[threadIdx.x] = Kind::extent(box, call.formula.format);
    }
    if (threadIdx.x == 0) near_count = 0;
    __syncthreads();

    unsigned pairs = a_count * b_count;
    if constexpr (kSkipsFarPairs<L>) {
      for (unsigned pair = threadIdx.x; pair < pairs; pair += kThreads) {
        const unsigned i = pair / b_count, j = pair % b_count;
        if (apart(extents[i], extents[kMostBoxes + j])) {
          write_element(call.values, corner + i * call.b_rows + j, T(0));
        } else {
          near[atomicAdd(&near_count, 1u)] = uint16_t(pair);
        }
      }
      __syncthreads();
      pairs = near_count;
    }
    for (unsigned place = threadIdx.x; place < pairs; place += kThreads) {
      const unsigned pair = kSkipsFarPairs<L> ? near[place] : place;
      const unsigned i = pair / b_count, j = pair % b_count;
      const T value = metric.similarity(boxes[i], boxes[kMostBoxes + j]).real;
      write_element(call.values, corner + i * call.b_rows + j, value);
    }
  }
}

void pairwise(const MatrixCall& matrix, Launch on) {
  PairwiseCall call{matrix};
  call.b_tile = int(lesser<int64_t>(kMostBoxes, call.b_rows));
  call.a_tile = lesser(kMostBoxes, kMostPairs / call.b_tile);
  call.a_tiles = divide_up<int64_t>(call.a_rows, call.a_tile);
  call.b_tiles = divide_up<int64_t>(call.b_rows, call.b_tile);
  visit_metric(call.formula.index, [&](auto metric) {
    using L = decltype(metric);
    launch(on.wide ? pairwise_kernel<L, double> : pairwise_kernel<L, float>,
           blocks_for(call.batches * call.a_tiles * call.b_tiles), on.queue, call);
  });
}

}  // namespace boxloss::BOXLOSS_TARGET
