// One kernel does every search that needs overlaps, so that each metric is compiled into it once.
// modes.h says what it can be asked for.
#pragma once

#include "assign/job.h"
#include "cuda/rows.h"

namespace boxloss::BOXLOSS_TARGET {

constexpr unsigned kAllLanes = ~0u;

// A run is a warp's worth of successive rows of one set.
constexpr int64_t runs_in(int64_t rows) { return divide_up<int64_t>(rows, kWarp); }

inline int blocks_for_warps(int64_t warps) { return blocks_for_rows(warps * kWarp); }

// In the order of Modes.
enum class Mode { kRank, kBest, kRescue, kEvaluateClaims, kClaim, kSettle };

// The rankings of top_overlaps: for each row of `a`, one for each segment of `b`.
template <class T>
struct Rankings {
  int64_t k, segments, segment_rows;
  bool by_warp;
  T* values;
  int64_t* indices;

  BOXLOSS_INLINE Ranking<T> of(int64_t row, int64_t segment) const {
    const int64_t first = (row * segments + segment) * k;
    return {values + first, indices + first, k};
  }
};

// Each of the `own` rows looks among the `others` of its set.
template <class T>
struct Search {
  Mode mode;
  Formula formula;
  bool culls;
  int64_t sets, own_rows, other_rows;
  Input own, others;
  const Bounds<Lanes<T>>* run_bounds;  // of the others, set by set; null to look at every run
  Rankings<T> rankings{0, 1};
  Job<T> job;

  // Whether a whole warp works for one row, or each lane for its own.
  constexpr bool by_warp() const { return rankings.by_warp || by_object(); }
  constexpr bool by_object() const { return mode == Mode::kEvaluateClaims || mode == Mode::kClaim; }
  constexpr bool among_objects() const {
    return mode == Mode::kBest || mode == Mode::kRescue || mode == Mode::kSettle;
  }
  constexpr int64_t warps_per_set() const {
    return by_warp() ? own_rows * rankings.segments : runs_in(own_rows);
  }

  Search(Mode mode, const MatrixCall& call, const Bounds<Lanes<T>>* run_bounds)
      : mode(mode),
        formula(call.formula),
        culls(MetricFacts(formula).zero_when_apart),
        sets(call.batches),
        own_rows(by_object() ? call.b_rows : call.a_rows),
        other_rows(by_object() ? call.a_rows : call.b_rows),
        own(by_object() ? call.b : call.a),
        others(by_object() ? call.a : call.b),
        run_bounds(run_bounds),
        job() {}
};

template <class T>
void launch_search(const Search<T>& search, int64_t stream);

// Works out the bounds of every run of an input.
template <class T>
struct Survey {
  Formula formula;
  LocatedBy by;
  Input input;
  int64_t sets, rows;
  Bounds<Lanes<T>>* run_bounds;
  bool takes_census;  // the rows are the job's objects, and any that is not sound is nowhere
  Job<T> job;
};

template <class T>
void launch_survey(const Survey<T>& survey, int64_t stream);

// Fills atss's claims, given the bounds of the runs of the anchors' centres.
template <class T>
void launch_nearest(const Job<T>& job, const Bounds<Lanes<T>>* run_bounds, int64_t stream);

}  // namespace boxloss::BOXLOSS_TARGET
