// The k best overlaps of each box of `a`. A thread keeps one such box while tiles of `b` pass
// through shared memory. When `a` is too short to fill the card, `b` is cut into segments that are
// ranked apart, and a second kernel merges their rankings.
#include "cuda/backend.h"
#include "cuda/metric.h"
#include "ranking.h"

namespace boxloss::BOXLOSS_TARGET {

struct TopCall : MatrixCall {
  int64_t segments;
};

// Bounds the scratch, and keeps a segment well above k rows.
static int64_t segments_for(int64_t rows, int64_t b_rows, int64_t k) {
  constexpr int64_t kMostSegments = 256, kEnoughThreads = 1 << 18, kMostEntries = 1 << 21;
  const int64_t by_length = lesser(kMostSegments, b_rows / greater<int64_t>(kThreads, 4 * k));
  const int64_t by_size = lesser(kEnoughThreads, kMostEntries / k) / rows;
  return greater<int64_t>(1, lesser(by_length, by_size));
}

int64_t top_scratch(int64_t batches, int64_t a_rows, int64_t b_rows, int64_t k) {
  const int64_t segments = segments_for(batches * a_rows, b_rows, k);
  return segments > 1 ? segments * batches * a_rows * k * (sizeof(int64_t) + sizeof(double)) : 0;
}

// Where one row's ranking within one segment is kept; the scratch holds indices, then values.
template <class T>
struct Places {
  T* values;
  int64_t* indices;

  static BOXLOSS_INLINE Places of_result(const TopCall& call, int64_t row) {
    return {static_cast<T*>(call.values) + row * call.k, call.indices + row * call.k};
  }

  static BOXLOSS_INLINE Places of_segment(const TopCall& call, int64_t segment, int64_t row) {
    if (call.segments == 1) return of_result(call, row);
    const int64_t rows = call.batches * call.a_rows, offset = (segment * rows + row) * call.k;
    int64_t* indices = static_cast<int64_t*>(call.scratch);
    return {reinterpret_cast<T*>(indices + call.segments * rows * call.k) + offset,
            indices + offset};
  }
};

template <class Geometry, class T>
__global__ void __launch_bounds__(kThreads, resident_blocks<T>(3))
    rank_kernel(const __grid_constant__ TopCall call) {
  using Box = typename Metric<Geometry, T>::Box;
  __shared__ SharedBoxes<Box, kThreads> b;
  const Metric<Geometry, T> metric(call.formula);

  const int64_t a_tiles = divide_up<int64_t>(call.a_rows, kThreads);
  const int64_t segment_rows = divide_up(call.b_rows, call.segments);
  for (int64_t task = blockIdx.x; task < call.batches * a_tiles * call.segments;
       task += gridDim.x) {
    const int64_t band = task / call.segments, segment = task - band * call.segments;
    const int64_t batch = band / a_tiles, i = (band - batch * a_tiles) * kThreads + threadIdx.x;
    const bool has_row = i < call.a_rows;
    const int64_t row = batch * call.a_rows + (has_row ? i : 0);
    const Box a = metric.read(call.a, row);
    const auto places = Places<T>::of_segment(call, segment, row);
    Ranking<T> ranking(places.values, places.indices, call.k);
    if (has_row) ranking.clear();

    T threshold = Lanes<T>::kNaN;
    const int64_t end = lesser((segment + 1) * segment_rows, call.b_rows);
    for (int64_t first = segment * segment_rows; first < end; first += kThreads) {
      const int count = int(lesser<int64_t>(kThreads, end - first));
      __syncthreads();
      if (int(threadIdx.x) < count) {
        b[threadIdx.x] = metric.read(call.b, batch * call.b_rows + first + threadIdx.x);
      }
      __syncthreads();
      for (int j = 0; has_row && j < count; ++j) {
        const T value = metric.surely_zero(a, b[j]) ? 0 : metric(a, b[j]);
        if (value <= threshold) continue;
        ranking.offer(value, first + j);
        threshold = ranking.threshold();
      }
    }
    if (has_row && call.segments == 1) ranking.sort();
  }
}

template <class T>
__global__ void __launch_bounds__(kThreads, resident_blocks<T>(3))
    merge_kernel(const __grid_constant__ TopCall call) {
  for (RowTile tile = first_tile(call.batches * call.a_rows); tile.has_row(); advance(tile)) {
    const auto result = Places<T>::of_result(call, tile.row());
    Ranking<T> ranking(result.values, result.indices, call.k);
    ranking.clear();
    for (int64_t segment = 0; segment < call.segments; ++segment) {
      const auto part = Places<T>::of_segment(call, segment, tile.row());
      for (int64_t place = 0; place < call.k; ++place) {
        ranking.offer(part.values[place], part.indices[place]);
      }
    }
    ranking.sort();
  }
}

template <class T>
void top_overlaps(const MatrixCall& matrix, int64_t stream) {
  const int64_t rows = matrix.batches * matrix.a_rows;
  const TopCall call{matrix, segments_for(rows, matrix.b_rows, matrix.k)};
  auto* kernel = rank_kernel<Aligned, T>;
  if (call.a.columns == Rotated::kColumns) kernel = rank_kernel<Rotated, T>;
  const int64_t tasks = call.batches * divide_up<int64_t>(call.a_rows, kThreads) * call.segments;
  launch(kernel, blocks_for(tasks), stream, call);
  if (call.segments > 1) launch(merge_kernel<T>, blocks_for_rows(rows), stream, call);
}

template void top_overlaps<float>(const MatrixCall&, int64_t);
template void top_overlaps<double>(const MatrixCall&, int64_t);

}  // namespace boxloss::BOXLOSS_TARGET
