// Drives pairwise over tiles of boxes.
#include "backend.h"
#include "cpu/box_tile.h"
#include "cpu/pages.h"
#include "cpu/threads.h"

namespace boxloss::BOXLOSS_TARGET {
namespace {

// For a float32 matrix from float64 arithmetic.
template <class Kind, class T>
void write_rounded(const MatrixCall& call, OverlapKernel<Kind, T> kernel, const BoxTile<Kind, T>& a,
                   const BoxTile<Kind, T>& b, int64_t corner) {
  T block[kTileRows * kTileRows];
  kernel(call.formula, a, b, block, b.count);
  for (int i = 0; i < a.count; ++i) {
    float* row = static_cast<float*>(call.values.data) + corner + i * call.b_rows;
    for (int j = 0; j < b.count; ++j) row[j] = float(block[i * b.count + j]);
  }
}

template <class Kind, class T>
void pairwise_as(const MatrixCall& call, Launch launch) {
  // A task keeps one tile of the side with fewer rows, and passes several of the other over it.
  constexpr int64_t kTilesPerTask = 8;
  const auto kernel = OverlapKernel<Kind, T>(overlap_kernel(call.formula, launch));
  const Tiling a_tiles(call.a_rows, kTileRows), b_tiles(call.b_rows, kTileRows);
  const bool keep_a = call.a_rows <= call.b_rows;
  const int64_t kept = keep_a ? a_tiles.count : b_tiles.count;
  const int64_t passed = keep_a ? b_tiles.count : a_tiles.count;
  const int64_t per_task = lesser(kTilesPerTask, divide_up(passed, 4 * launch.queue));
  const int64_t groups = divide_up(passed, per_task);
  prefer_huge_pages(call.values, call.batches * call.a_rows * call.b_rows);

  launch.queue = threads_for(call, launch);
  run_tasks(call.batches * groups * kept, launch, [&](int64_t task) {
    const int64_t batch = task / (groups * kept), first = task / kept % groups * per_task;
    BoxTile<Kind, T> a, b;
    for (int64_t tile = first; tile < lesser(first + per_task, passed); ++tile) {
      const RowRange a_range = a_tiles.range(batch, keep_a ? task % kept : tile);
      const RowRange b_range = b_tiles.range(batch, keep_a ? tile : task % kept);
      if (tile == first || !keep_a) a.read(call.a, a_range, call.formula.format);
      if (tile == first || keep_a) b.read(call.b, b_range, call.formula.format);
      const int64_t corner = a_range.first * call.b_rows + (b_range.first - batch * call.b_rows);
      if (sizeof(T) == 4 || call.values.dtype == kDType<T>) {
        kernel(call.formula, a, b, static_cast<T*>(call.values.data) + corner, call.b_rows);
      } else {
        write_rounded(call, kernel, a, b, corner);
      }
    }
  });
}

}  // namespace

void pairwise(const MatrixCall& call, Launch launch) {
  visit(Kinds{}, call.formula.kind, [&](auto kind) {
    in_precision(launch,
                 [&](auto number) { pairwise_as<decltype(kind), decltype(number)>(call, launch); });
  });
}

}  // namespace boxloss::BOXLOSS_TARGET
