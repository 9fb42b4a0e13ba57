// Exact overlaps of two rotated rectangles.
#pragma once

#include "geometry/intersection.h"
#include "losses/loss.h"

namespace boxloss::BOXLOSS_TARGET {

struct RotatedIoU : Loss<RotatedIoU, Rotated> {
  static constexpr const char* kName = "rotated_iou";
  static constexpr Use kUse = Use::kPairwise;
  static constexpr bool kZeroWhenApart = true;
  static constexpr double kLogFloor = 1e-6;
  enum { kLinear, kSquare, kLog };

  template <class T>
  struct Options {
    T transform;
  };

  template <class Pair, class T>
  static BOXLOSS_INLINE auto similarity(const Pair& pair, const Options<T>&) {
    const auto shared = intersection(pair);
    return shared / pair.union_given(shared);
  }

  template <class Pair, class T>
  static BOXLOSS_INLINE auto loss(const Pair& pair, const Options<T>& options) {
    return through(similarity(pair, options), [&](auto iou) {
      if (options.transform == T(kLinear)) return 1 - iou;
      if (options.transform == T(kSquare)) return 1 - square(iou);
      return 0 - log(max(iou, variable<0>(typename Pair::Value(kLogFloor))));
    });
  }
};

struct RotatedCoverage : Loss<RotatedCoverage, Rotated> {
  static constexpr const char* kName = "rotated_coverage";
  static constexpr Use kUse = Use::kPairwise;
  static constexpr bool kZeroWhenApart = true;

  template <class Pair, class T>
  static BOXLOSS_INLINE auto similarity(const Pair& pair, const Options<T>&) {
    return intersection(pair) / pair.target_area();
  }
};

}  // namespace boxloss::BOXLOSS_TARGET
