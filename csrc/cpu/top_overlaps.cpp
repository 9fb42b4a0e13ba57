// Drives top_overlaps over tiles of boxes.
#include "backend.h"
#include "cpu/box_tile.h"
#include "cpu/threads.h"
#include "ranking.h"

namespace boxloss::BOXLOSS_TARGET {
namespace {

constexpr int64_t kMostRows = 64;  // of `a`, for one task

// `values` is readable up to a whole register past `count`.
template <class T>
BOXLOSS_INLINE void offer_row(Ranking<T> ranking, const T* values, int count, int64_t first_index) {
  using V = Lanes<T>;
  for (int j = 0; j < count; j += V::kCount) {
    const auto candidates = !(quads::load_lanes(values + j) <= ranking.threshold());
    for (unsigned bits = native::lane_bits(candidates); bits; bits &= bits - 1) {
      const int found = j + __builtin_ctz(bits);
      if (found < count) ranking.offer(values[found], first_index + found);
    }
  }
}

template <class Kind, class T>
void top_overlaps_as(const TopCall& call, Launch launch) {
  const auto kernel = OverlapKernel<Kind, T>(overlap_kernel(call.formula, launch));
  // When `a` is the short side, its tiles shrink until every thread has some.
  const int64_t share = divide_up(call.batches * call.a_rows, 2 * launch.queue);
  const Tiling a_tiles(call.a_rows, lesser(kMostRows, share)), b_tiles(call.b_rows, kTileRows);

  Watch watch(launch);
  run_tasks(call.batches * a_tiles.count, threads_for(call, launch), watch, [&](int64_t task) {
    const int64_t batch = task / a_tiles.count;
    const RowRange a_range = a_tiles.range(batch, task % a_tiles.count);
    const auto ranking = [&](int row) {
      const int64_t offset = (a_range.first + row) * call.k;
      return Ranking<T>(static_cast<T*>(call.values.data) + offset, call.indices + offset, call.k);
    };
    BoxTile<Kind, T> a, b;
    T block[kMostRows * kTileRows + Lanes<T>::kCount];
    a.read(call.a, a_range, call.formula.format);
    for (int row = 0; row < a.count; ++row) ranking(row).clear();
    for (int64_t tile = 0; tile < b_tiles.count && !watch.stopped(); ++tile) {
      b.read(call.b, b_tiles.range(batch, tile), call.formula.format);
      kernel(call.formula, a, b, block, b.count);
      quads::store_lanes(block + a.count * b.count, Lanes<T>(0));
      for (int row = 0; row < a.count; ++row) {
        offer_row(ranking(row), block + row * b.count, b.count, tile * kTileRows);
      }
    }
    for (int row = 0; row < a.count && !watch.stopped(); ++row) ranking(row).sort();
  });
}

}  // namespace

void top_overlaps(const TopCall& call, Launch launch) {
  visit(Kinds{}, call.formula.kind, [&](auto kind) {
    in_precision(launch, [&](auto number) {
      top_overlaps_as<decltype(kind), decltype(number)>(call, launch);
    });
  });
}

int64_t top_scratch(const TopCall&) { return 0; }

}  // namespace boxloss::BOXLOSS_TARGET
