// The rule of task_aligned. One search gives each object its claims: the k points inside it whose
// predictions are best aligned with it. A second settles each claimed point, by writing its object
// and their overlap to the results. A point with several claims goes to the object that overlaps
// its prediction most, among all that hold it.
#pragma once

#include "assign/job.h"

namespace boxloss::BOXLOSS_TARGET {

constexpr int64_t kContested = -3;  // in `index`, until the point is settled

// As in Ultralytics, the edge of an axis-aligned box is outside it, and that of a turned one
// inside.
template <class Kind, class T, class Box, class V>
BOXLOSS_INLINE auto holds_point(const Job<T>& job, const Box& object, const Place<V>& point) {
  const V depth = Kind::depth(object, point.at, job.formula.format, V(job.min_side));
  return point.usable() & (std::is_same_v<Kind, Aligned> ? depth > 0 : depth >= 0);
}

// How far beyond its extent an object can hold a point, once its sides are raised and turned.
template <class T>
BOXLOSS_INLINE Lanes<T> raised_margin(const Job<T>& job) {
  return T(0.75) * job.min_side;
}

// 0 for a pair that may not be claimed: one without overlap or score, or with NaN for either.
template <class T>
BOXLOSS_INLINE Lanes<T> alignment(const Job<T>& job, Lanes<T> score, Lanes<T> overlap) {
  const Lanes<T> product = job.alpha(score) * job.beta(overlap);
  return select((overlap > 0) & (product > 0), product, 0);
}

template <class T>
BOXLOSS_INLINE T score_of(const Job<T>& job, int64_t set, int64_t point, int label) {
  const Input& scores = job.task_aligned.scores;
  const int64_t offset =
      row_offset(scores, set * job.a_rows + point) + label * scores.column_stride;
  return read_element<T>(scores.data, scores.dtype, offset);
}

// An object marks its points. Only the first claim on a point stays, to stand for it from then on.
struct StakeClaims {
  static constexpr bool kByObject = true;

  template <class T>
  static BOXLOSS_INLINE void run(const Job<T>& job, int64_t set, int64_t object) {
    int32_t* points = job.claim_rows + job.first_claim(set, object);
    BOXLOSS_KEEP_LOOP
    for (int i = 0; i < job.task_aligned.k; ++i) {
      if (points[i] == Job<T>::Claims::kEmpty) continue;
      int64_t* index = job.index + set * job.a_rows + points[i];
      if (atomic::replace(index, kBackground, object) == kBackground) continue;
      atomic::exchange(index, kContested);
      points[i] = Job<T>::Claims::kEmpty;
    }
  }
};

// Each claim joins the list of the object that has won its point, and takes on their alignment.
struct LinkClaims {
  static constexpr bool kByObject = true;

  template <class T>
  static BOXLOSS_INLINE void run(const Job<T>& job, int64_t set, int64_t object) {
    const int64_t first = job.first_claim(set, object);
    BOXLOSS_KEEP_LOOP
    for (int64_t claim = first; claim < first + job.task_aligned.k; ++claim) {
      const int32_t point = job.claim_rows[claim];
      if (point == Job<T>::Claims::kEmpty) continue;
      const int64_t row = set * job.a_rows + point, winner = job.index[row];
      if (winner != object) {
        const T score = score_of(job, set, point, job.class_of(set, winner));
        job.claim_values[claim] = first_lane(alignment<T>(job, score, job.quality[row]));
      }
      const uint32_t link = uint32_t(claim - job.first_claim(set, 0) + 1);
      job.earlier_link[claim] = atomic::exchange(job.last_link + set * job.b_rows + winner, link);
    }
  }
};

// An object keeps its best points, and scales their alignments so that the best becomes its best
// overlap. The order of its list varies from run to run, but nothing here depends on that.
struct NormaliseScores {
  static constexpr bool kByObject = true;

  template <class T>
  static BOXLOSS_INLINE void run(const Job<T>& job, int64_t set, int64_t object) {
    using Claims = typename Job<T>::Claims;
    constexpr T kEpsilon = T(1e-9);  // Ultralytics'; it damps the targets of poor predictions
    const int64_t own = set * job.b_rows + object, keep = job.task_aligned.keep;
    int64_t* index = job.index + set * job.a_rows;
    T* quality = job.quality + set * job.a_rows;
    const auto for_each_point = [&](auto action) {
      for (uint32_t link = job.last_link[own]; link;) {
        const int64_t claim = job.first_claim(set, 0) + link - 1;
        action(job.claim_values[claim], job.claim_rows[claim]);
        link = job.earlier_link[claim];
      }
    };
    if (!job.last_link[own]) return;

    Claims kept(job.kept_values + own * keep, job.kept_rows + own * keep, keep);
    if (keep) {
      kept.clear();
      for_each_point([&](T aligned, int32_t point) { kept.offer(aligned, point); });
    }
    T best_alignment = 0, best_overlap = 0;
    for_each_point([&](T aligned, int32_t point) {
      if (keep && (aligned == 0 || Claims::below({aligned, point}, kept.worst()))) {
        index[point] = kBackground;
      } else {
        best_alignment = greater(best_alignment, aligned);
        best_overlap = greater(best_overlap, quality[point]);
      }
    });
    for_each_point([&](T aligned, int32_t point) {
      quality[point] = index[point] < 0 ? 0 : aligned * best_overlap / (best_alignment + kEpsilon);
    });
  }
};

template <class Engine>
void run_task_aligned(Engine& engine) {
  engine.step(Unclaimed{});
  engine.claim_aligned();
  engine.step(StakeClaims{});
  engine.settle_claims();
  engine.step(LinkClaims{});
  engine.step(NormaliseScores{});
}

}  // namespace boxloss::BOXLOSS_TARGET
