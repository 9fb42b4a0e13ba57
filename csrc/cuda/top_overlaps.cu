// The k best overlaps of each box of `a`. When `a` is long, each lane ranks for one of its boxes.
// When it is too short to fill the card, a whole warp does. `b` is then also cut into segments that
// are ranked apart, and a last kernel merges their rankings.
#include "backend.h"
#include "cuda/search/warp.h"

namespace boxloss::BOXLOSS_TARGET {
namespace {

constexpr int64_t kEnoughWarps = 8192, kLongRows = 32768;

// The scratch holds the bounds of the runs of `b`, then the segments' indices and their values.
struct Plan {
  bool by_warp;
  int64_t segments = 1, segment_rows, bounds_bytes, entries;

  explicit Plan(const TopCall& call) {
    constexpr int64_t kMostSegments = 256, kLeastRows = 512, kMostEntries = 1 << 21;
    const int64_t rows = call.batches * call.a_rows;
    by_warp = call.b_rows > 2 * kWarp && (rows < kLongRows || call.a_rows < kWarp / 2);
    if (by_warp) {
      const int64_t by_length = call.b_rows / greater(kLeastRows, 8 * call.k);
      const int64_t by_size = lesser(kEnoughWarps, kMostEntries / call.k) / rows;
      segments = greater<int64_t>(1, lesser(kMostSegments, lesser(by_length, by_size)));
    }
    segment_rows = divide_up(runs_in(call.b_rows), segments) * kWarp;
    bounds_bytes = call.batches * runs_in(call.b_rows) * sizeof(Bounds<Lanes<double>>);
    entries = segments > 1 ? rows * segments * call.k : 0;
  }
};

template <class T>
struct MergeCall {
  int64_t rows;
  Rankings<T> parts, results;
};

template <class T>
__global__ void __launch_bounds__(kThreads, resident_blocks<T>(3))
    merge_kernel(const __grid_constant__ MergeCall<T> call) {
  const int64_t entries = call.parts.segments * call.parts.k;
  for (int64_t row = warp_index(); row < call.rows; row += warp_count()) {
    Ranking<T> ranking = call.results.of(row, 0);
    RankingBar<T> bar;
    if (lane() == 0) ranking.clear();
    for (int64_t first = 0; first < entries; first += kWarp) {
      const int64_t entry = row * entries + lesser(first + lane(), entries - 1);
      bar.offer(ranking, first + lane() < entries, call.parts.values[entry],
                call.parts.indices[entry]);
    }
    if (lane() == 0) ranking.sort();
  }
}

template <class T>
void top_overlaps_as(const TopCall& call, int64_t stream) {
  const Plan plan(call);
  auto* run_bounds = static_cast<Bounds<Lanes<T>>*>(call.scratch);
  Search<T> search(Mode::kRank, call, run_bounds);
  if (search.culls) {
    launch_survey<T>({call.formula, LocatedBy::kBox, call.b, call.batches, call.b_rows, run_bounds},
                     stream);
  }
  const Rankings<T> results{
      call.k, 1, plan.segment_rows, plan.by_warp, static_cast<T*>(call.values.data), call.indices};
  auto* indices = reinterpret_cast<int64_t*>(static_cast<char*>(call.scratch) + plan.bounds_bytes);
  const Rankings<T> parts{call.k,
                          plan.segments,
                          plan.segment_rows,
                          plan.by_warp,
                          reinterpret_cast<T*>(indices + plan.entries),
                          indices};
  search.rankings = plan.segments > 1 ? parts : results;
  launch_search(search, stream);
  if (plan.segments == 1) return;
  const int64_t rows = call.batches * call.a_rows;
  launch(merge_kernel<T>, blocks_for_warps(rows), stream, MergeCall<T>{rows, parts, results});
}

}  // namespace

int64_t top_scratch(const TopCall& call) {
  const Plan plan(call);
  return plan.bounds_bytes + plan.entries * (sizeof(int64_t) + sizeof(double));
}

void top_overlaps(const TopCall& call, Launch on) {
  in_precision(on, [&](auto number) { top_overlaps_as<decltype(number)>(call, on.queue); });
}

}  // namespace boxloss::BOXLOSS_TARGET
