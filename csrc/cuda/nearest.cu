// atss's search for centres. A warp finds one object's nearest anchors in one level, and ranks them
// by minus the squared distance. The nearest runs come first, and rule out nearly all the rest.
#include "cuda/search/warp.h"

namespace boxloss::BOXLOSS_TARGET {
namespace {

template <class T>
struct NearestCall : Job<T> {
  const Bounds<Lanes<T>>* run_bounds;  // of the anchors' centres
};

template <class Kind, class T>
BOXLOSS_INLINE void rank_nearest(const NearestCall<T>& job, int64_t set, int level,
                                 const Place<Lanes<T>>& centre, Ranking<T, int32_t> nearest) {
  using V = Lanes<T>;
  const unsigned first = job.atss.first_anchor[level], end = job.atss.first_anchor[level + 1];
  const unsigned end_run = unsigned(runs_in(end));
  const Bounds<V>* run_bounds = job.run_bounds + set * runs_in(job.a_rows);
  const auto distance_to = [&](unsigned run) {
    return run < end_run ? run_bounds[run].squared_distance(centre.at[0], centre.at[1]).real
                         : V::kInfinity;
  };

  // A run that spans two levels has wide bounds, which would seem nearer than they are.
  V least = V::kInfinity;
  BOXLOSS_KEEP_LOOP
  for (unsigned run = unsigned(runs_in(first)) + lane(); run < end / kWarp; run += kWarp) {
    least = min(least, V(distance_to(run)));
  }
  least = least_in_warp(least);

  const SetReader anchors(job.a, set * job.a_rows);
  RankingBar<T> bar;
  BOXLOSS_KEEP_LOOP
  for (int pass = 0; pass < 2; ++pass) {
    for (unsigned group = first / kWarp; group < end_run; group += kWarp) {
      const T distance = distance_to(group + lane());
      bool is_due = distance < V::kInfinity && (distance > least.real) == pass;
      while (const unsigned due =
                 __ballot_sync(kAllLanes, is_due && !(-distance < bar.worst.value))) {
        const unsigned chosen = __ffs(due) - 1, row = (group + chosen) * kWarp + lane();
        is_due &= lane() != chosen;
        T nearness = -V::kInfinity;
        if (first <= row && row < end) {
          const auto anchor = anchors.box<Kind, T>(job.a, row, job.formula.format);
          nearness = -Place<V>::template of_centre<Kind>(anchor, job.formula.format)
                          .squared_distance(centre)
                          .real;
        }
        bar.offer(nearest, nearness > -V::kInfinity, nearness, int32_t(row));
      }
    }
  }
}

template <class Kind, class T>
__global__ void __launch_bounds__(kThreads, resident_blocks<T>(3))
    nearest_kernel(const __grid_constant__ NearestCall<T> job) {
  const int levels = job.atss.levels;
  for (int64_t task = warp_index(); task < job.batches * job.b_rows * levels;
       task += warp_count()) {
    const int64_t row = task / levels, set = row / job.b_rows;
    const int level = int(task - row * levels), first = job.atss.first_claim[level];
    auto nearest =
        job.claims_from(row * job.claims() + first, job.atss.first_claim[level + 1] - first);
    if (lane() == 0) nearest.clear();
    const auto object = SetReader(job.b, row).box<Kind, T>(job.b, 0, job.formula.format);
    if (!job.is_open(set) || !is_sound<Kind>(object)) continue;
    rank_nearest<Kind>(job, set, level,
                       Place<Lanes<T>>::template of_centre<Kind>(object, job.formula.format),
                       nearest);
    if (lane() == 0) nearest.sort();
  }
}

}  // namespace

template <class T>
void launch_nearest(const Job<T>& job, const Bounds<Lanes<T>>* run_bounds, int64_t stream) {
  const int blocks = blocks_for_warps(job.batches * job.b_rows * job.atss.levels);
  visit(Kinds{}, job.formula.kind, [&](auto kind) {
    launch(nearest_kernel<decltype(kind), T>, blocks, stream, NearestCall<T>{job, run_bounds});
  });
}

template void launch_nearest(const Job<float>&, const Bounds<Lanes<float>>*, int64_t);
template void launch_nearest(const Job<double>&, const Bounds<Lanes<double>>*, int64_t);

}  // namespace boxloss::BOXLOSS_TARGET
