// The k best overlaps of each box of `a`. A thread keeps one such box while tiles of `b` pass
// through shared memory. When `a` is too short to fill the card, `b` is cut into segments that are
// ranked apart, and a second kernel merges their rankings.
#include "backend.h"
#include "cuda/metric.h"
#include "ranking.h"

namespace boxloss::BOXLOSS_TARGET {

struct SegmentedCall : TopCall {
  int64_t segments;
};

// Bounds the scratch, and keeps a segment well above k rows.
static int64_t segments_for(int64_t rows, int64_t b_rows, int64_t k) {
  constexpr int64_t kMostSegments = 256, kEnoughThreads = 1 << 18, kMostEntries = 1 << 21;
  const int64_t by_length = lesser(kMostSegments, b_rows / greater<int64_t>(kThreads, 4 * k));
  const int64_t by_size = lesser(kEnoughThreads, kMostEntries / k) / rows;
  return greater<int64_t>(1, lesser(by_length, by_size));
}

int64_t top_scratch(const TopCall& call) {
  const int64_t rows = call.batches * call.a_rows,
                segments = segments_for(rows, call.b_rows, call.k);
  return segments > 1 ? segments * rows * call.k * (sizeof(int64_t) + sizeof(double)) : 0;
}

// Where one row's ranking within one segment is kept; the scratch holds indices, then values.
template <class T>
struct Places {
  T* values;
  int64_t* indices;

  static BOXLOSS_INLINE Places of_result(const SegmentedCall& call, int64_t row) {
    return {static_cast<T*>(call.values.data) + row * call.k, call.indices + row * call.k};
  }

  static BOXLOSS_INLINE Places of_segment(const SegmentedCall& call, int64_t segment, int64_t row) {
    if (call.segments == 1) return of_result(call, row);
    const int64_t rows = call.batches * call.a_rows, offset = (segment * rows + row) * call.k;
    int64_t* indices = static_cast<int64_t*>(call.scratch);
    return {reinterpret_cast<T*>(indices + call.segments * rows * call.k) + offset,
            indices + offset};
  }
};

template <class L, class T>
__global__ void __launch_bounds__(kThreads, resident_blocks<T>(2))
    rank_kernel(const __grid_constant__ SegmentedCall call) {
  using Kind = typename L::Kind;
  __shared__ SharedArray<typename Evaluator<L, T>::Box, kThreads> b;
  __shared__ SharedArray<Extent<Lanes<T>>, kThreads> b_extents;
  const Evaluator<L, T> metric(call.formula);
  const Format format = call.formula.format;

  const int64_t a_tiles = divide_up<int64_t>(call.a_rows, kThreads);
  const int64_t segment_rows = divide_up(call.b_rows, call.segments);
  for (int64_t task = blockIdx.x; task < call.batches * a_tiles * call.segments;
       task += gridDim.x) {
    const int64_t band = task / call.segments, segment = task - band * call.segments;
    const int64_t batch = band / a_tiles, i = (band - batch * a_tiles) * kThreads + threadIdx.x;
    const bool has_row = i < call.a_rows;
    const int64_t row = batch * call.a_rows + (has_row ? i : 0);
    const auto a = read_box<Kind, T>(call.a, row, format);
    const auto a_extent = Kind::extent(a, format);
    const auto places = Places<T>::of_segment(call, segment, row);
    Ranking<T> ranking(places.values, places.indices, call.k);
    if (has_row) ranking.clear();

    T threshold = Lanes<T>::kNaN;
    const int64_t end = lesser((segment + 1) * segment_rows, call.b_rows);
    for (int64_t first = segment * segment_rows; first < end; first += kThreads) {
      const int count = int(lesser<int64_t>(kThreads, end - first));
      __syncthreads();
      if (int(threadIdx.x) < count) {
        b[threadIdx.x] =
            read_box<Kind, T>(call.b, batch * call.b_rows + first + threadIdx.x, format);
        b_extents[threadIdx.x] = Kind::extent(b[threadIdx.x], format);
      }
      __syncthreads();
      for (int j = 0; has_row && j < count; ++j) {
        const bool is_zero = kSkipsFarPairs<L> && apart(a_extent, b_extents[j]);
        const T value = is_zero ? 0 : metric.similarity(a, b[j]).real;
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
    merge_kernel(const __grid_constant__ SegmentedCall call) {
  for (auto rows = WarpRows::first_of(call.batches * call.a_rows); rows.has_row(); rows.advance()) {
    const auto result = Places<T>::of_result(call, rows.row());
    Ranking<T> ranking(result.values, result.indices, call.k);
    ranking.clear();
    for (int64_t segment = 0; segment < call.segments; ++segment) {
      const auto part = Places<T>::of_segment(call, segment, rows.row());
      for (int64_t place = 0; place < call.k; ++place) {
        ranking.offer(part.values[place], part.indices[place]);
      }
    }
    ranking.sort();
  }
}

void top_overlaps(const TopCall& top, Launch on) {
  const int64_t rows = top.batches * top.a_rows;
  const SegmentedCall call{top, segments_for(rows, top.b_rows, top.k)};
  const int64_t tasks = call.batches * divide_up<int64_t>(call.a_rows, kThreads) * call.segments;
  visit_metric(call.formula.index, [&](auto metric) {
    using L = decltype(metric);
    launch(on.wide ? rank_kernel<L, double> : rank_kernel<L, float>, blocks_for(tasks), on.queue,
           call);
  });
  if (call.segments == 1) return;
  launch(on.wide ? merge_kernel<double> : merge_kernel<float>, blocks_for_rows(rows), on.queue,
         call);
}

}  // namespace boxloss::BOXLOSS_TARGET
