// Drives pairwise and top_overlaps over tiles of boxes.
#pragma once

#include "cpu/overlap_block.h"
#include "cpu/pages.h"
#include "cpu/threads.h"
#include "ranking.h"

namespace boxloss::BOXLOSS_TARGET {

// Tiles of at most `tile_rows` rows, in each of the batches.
struct Tiling {
  int64_t rows, tile_rows, count;

  Tiling(int64_t rows, int64_t tile_rows)
      : rows(rows), tile_rows(tile_rows), count(divide_up(rows, tile_rows)) {}

  RowRange range(int64_t batch, int64_t tile) const {
    return {batch * rows + tile * tile_rows, int(lesser(tile_rows, rows - tile * tile_rows))};
  }
};

inline int64_t threads_for(const MatrixCall& call, int64_t threads) {
  constexpr int64_t kLeastPairs = 8192;
  return call.batches * call.a_rows * call.b_rows < kLeastPairs ? 1 : threads;
}

template <class T>
void pairwise(const MatrixCall& call, int64_t threads) {
  // A task keeps one tile of the side with fewer rows, and passes several of the other over it.
  constexpr int64_t kTilesPerTask = 8;
  const Tiling a_tiles(call.a_rows, kTileRows), b_tiles(call.b_rows, kTileRows);
  const bool keep_a = call.a_rows <= call.b_rows;
  const int64_t kept = keep_a ? a_tiles.count : b_tiles.count;
  const int64_t passed = keep_a ? b_tiles.count : a_tiles.count;
  const int64_t per_task = lesser(kTilesPerTask, divide_up(passed, 4 * threads));
  const int64_t groups = divide_up(passed, per_task);
  prefer_huge_pages({call.values, kDType<T>}, call.batches * call.a_rows * call.b_rows);

  with_overlap_kernel<T>(call.formula, [&](auto geometry, auto kernel) {
    run_tasks(call.batches * groups * kept, threads_for(call, threads), [&](int64_t task) {
      const int64_t batch = task / (groups * kept), first = task / kept % groups * per_task;
      BoxTile<decltype(geometry), T> a, b;
      for (int64_t tile = first; tile < lesser(first + per_task, passed); ++tile) {
        const RowRange a_range = a_tiles.range(batch, keep_a ? task % kept : tile);
        const RowRange b_range = b_tiles.range(batch, keep_a ? tile : task % kept);
        if (tile == first || !keep_a) a.read(call.a, a_range, call.formula.format);
        if (tile == first || keep_a) b.read(call.b, b_range, call.formula.format);
        const int64_t corner = a_range.first * call.b_rows + (b_range.first - batch * call.b_rows);
        kernel(call.formula, a, b, static_cast<T*>(call.values) + corner, call.b_rows);
      }
    });
  });
}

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

template <class T>
void top_overlaps(const MatrixCall& call, int64_t threads) {
  constexpr int64_t kMostRows = 64;
  // When `a` is the short side, its tiles shrink until every thread has some.
  const int64_t share = divide_up(call.batches * call.a_rows, 2 * threads);
  const Tiling a_tiles(call.a_rows, lesser(kMostRows, share)), b_tiles(call.b_rows, kTileRows);

  with_overlap_kernel<T>(call.formula, [&](auto geometry, auto kernel) {
    run_tasks(call.batches * a_tiles.count, threads_for(call, threads), [&](int64_t task) {
      const int64_t batch = task / a_tiles.count;
      const RowRange a_range = a_tiles.range(batch, task % a_tiles.count);
      const auto ranking = [&](int row) {
        const int64_t offset = (a_range.first + row) * call.k;
        return Ranking<T>(static_cast<T*>(call.values) + offset, call.indices + offset, call.k);
      };
      BoxTile<decltype(geometry), T> a, b;
      T block[kMostRows * kTileRows + Lanes<T>::kCount];
      a.read(call.a, a_range, call.formula.format);
      for (int row = 0; row < a.count; ++row) ranking(row).clear();
      for (int64_t tile = 0; tile < b_tiles.count; ++tile) {
        b.read(call.b, b_tiles.range(batch, tile), call.formula.format);
        kernel(call.formula, a, b, block, b.count);
        quads::store_lanes(block + a.count * b.count, Lanes<T>(0));
        for (int row = 0; row < a.count; ++row) {
          offer_row(ranking(row), block + row * b.count, b.count, tile * kTileRows);
        }
      }
      for (int row = 0; row < a.count; ++row) ranking(row).sort();
    });
  });
}

}  // namespace boxloss::BOXLOSS_TARGET
