// Upright rectangles around boxes, or around groups of them, which let a search skip what is far.
#pragma once

#include "math/lanes.h"

namespace boxloss::BOXLOSS_TARGET {

template <class V>
struct Bounds {
  V low_x, low_y, high_x, high_y;

  // Meets nothing, not even `everywhere`, and adds nothing when it is joined.
  static BOXLOSS_INLINE Bounds nowhere() {
    return {V::kInfinity, V::kInfinity, -V::kInfinity, -V::kInfinity};
  }

  static BOXLOSS_INLINE Bounds everywhere() {
    constexpr auto kFar = std::numeric_limits<typename V::Scalar>::max();
    return {-kFar, -kFar, kFar, kFar};
  }

  static BOXLOSS_INLINE Bounds of_point(V x, V y) { return {x, y, x, y}; }

  // These two are for bounds that are the same in every lane.
  BOXLOSS_INLINE bool is_nowhere() const { return any(low_x > high_x); }
  BOXLOSS_INLINE bool is_everywhere() const { return any(low_x == everywhere().low_x); }

  // Touching counts, so that rounding the edges cannot part two boxes that meet.
  BOXLOSS_INLINE auto meets(const Bounds& other) const {
    return (low_x <= other.high_x) & (other.low_x <= high_x) & (low_y <= other.high_y) &
           (other.low_y <= high_y);
  }

  BOXLOSS_INLINE Bounds joined(const Bounds& other) const {
    return {min(low_x, other.low_x), min(low_y, other.low_y), max(high_x, other.high_x),
            max(high_y, other.high_y)};
  }

  BOXLOSS_INLINE Bounds grown(V margin) const {
    return {low_x - margin, low_y - margin, high_x + margin, high_y + margin};
  }

  // Never above that of a point inside, however the two are rounded.
  BOXLOSS_INLINE V squared_distance(V x, V y) const {
    return square(max(max(low_x - x, x - high_x), 0)) + square(max(max(low_y - y, y - high_y), 0));
  }

  friend BOXLOSS_INLINE Bounds select(typename V::Mask mask, const Bounds& a, const Bounds& b) {
    return {select(mask, a.low_x, b.low_x), select(mask, a.low_y, b.low_y),
            select(mask, a.high_x, b.high_x), select(mask, a.high_y, b.high_y)};
  }
};

}  // namespace boxloss::BOXLOSS_TARGET
