// The rule of atss. The searches give each object its claims: level by level the nearest anchors,
// nearest first, with their overlaps. A claim's row is complemented if the centre is not inside.
#pragma once

#include "assign/job.h"

namespace boxloss::BOXLOSS_TARGET {

template <class Kind, class Box, class V>
BOXLOSS_INLINE auto holds_centre(const Box& object, const Place<V>& centre, Format format) {
  constexpr double kMargin = 0.01;  // MMDetection's
  return Kind::depth(object, centre.at, format, V(0)) > kMargin;
}

// An object enters its positive claims. An anchor's index holds the best claim on it so far.
struct EnterClaims {
  static constexpr bool kByObject = true;

  template <class T>
  static BOXLOSS_INLINE void run(const Job<T>& job, int64_t set, int64_t object) {
    constexpr int32_t kEmpty = Job<T>::Claims::kEmpty;
    const int64_t first = job.first_claim(set, object), end = first + job.claims();
    const T* overlaps = job.claim_values;

    // Overlaps are measured from one of them, so that equal ones reach their mean exactly.
    T origin = 0, sum = 0, squares = 0, count = 0;
    BOXLOSS_KEEP_LOOP
    for (int64_t claim = first; claim < end; ++claim) {
      if (job.claim_rows[claim] == kEmpty) continue;
      if (count == 0) origin = overlaps[claim];
      sum += overlaps[claim] - origin;
      count += 1;
    }
    if (count < 2) return;  // there is no standard deviation
    const T mean = sum / count;
    BOXLOSS_KEEP_LOOP
    for (int64_t claim = first; claim < end; ++claim) {
      if (job.claim_rows[claim] == kEmpty) continue;
      const T deviation = overlaps[claim] - origin - mean;
      squares += deviation * deviation;
    }
    const T threshold = mean + first_lane(sqrt(Lanes<T>(squares / (count - 1))));

    BOXLOSS_KEEP_LOOP
    for (int64_t claim = first; claim < end; ++claim) {
      const int32_t anchor = job.claim_rows[claim];
      if (anchor < 0 || anchor == kEmpty || !(overlaps[claim] - origin >= threshold)) continue;
      int64_t* holder = job.index + set * job.a_rows + anchor;
      for (int64_t rival = kBackground, seen;
           (seen = atomic::replace(holder, rival, claim)) != rival;) {
        rival = seen;
        if (Ranking<T>::below({overlaps[claim], claim}, {overlaps[rival], rival})) break;
      }
    }
  }
};

// An anchor goes to the object that made the best claim on it.
struct AwardClaim {
  static constexpr bool kByObject = false;

  template <class T>
  static BOXLOSS_INLINE void run(const Job<T>& job, int64_t set, int64_t anchor) {
    const int64_t row = set * job.a_rows + anchor, claim = job.index[row];
    if (claim < 0) return;
    job.index[row] = uint32_t(claim - job.first_claim(set, 0)) / uint32_t(job.claims());
    job.quality[row] = job.claim_values[claim];
  }
};

template <class Engine>
void run_atss(Engine& engine) {
  engine.step(Unclaimed{});
  engine.claim_nearest();
  engine.step(EnterClaims{});
  engine.step(AwardClaim{});
}

}  // namespace boxloss::BOXLOSS_TARGET
