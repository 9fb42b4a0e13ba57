// Exact overlaps of two rotated rectangles.
#pragma once

#include "geometry/intersection.h"
#include "losses/loss.h"

namespace boxloss::BOXLOSS_TARGET {

struct RotatedIoU : Similarity<Rotated> {
  static constexpr const char* kName = "rotated_iou";
  static constexpr bool kZeroWhenApart = true;
  static constexpr double kLogFloor = 1e-6;
  enum { kLinear, kSquare, kLog };
  BOXLOSS_OPTIONS(transform);

  template <class Pair, class T>
  static BOXLOSS_INLINE auto formula(const Pair& pair, const Options<T>& options) {
    const auto shared = intersection(pair);
    const auto iou = shared / pair.union_given(shared);
    if (options.transform == T(kLinear)) return iou;
    if (options.transform == T(kSquare)) return square(iou);
    return through(iou, [](auto ratio) {
      return 1 + log(max(ratio, variable<0>(typename Pair::Value(kLogFloor))));
    });
  }
};

struct RotatedCoverage : Similarity<Rotated> {
  static constexpr const char* kName = "rotated_coverage";
  static constexpr bool kZeroWhenApart = true;

  template <class Pair, class T>
  static BOXLOSS_INLINE auto formula(const Pair& pair, const Options<T>&) {
    return intersection(pair) / pair.target_area();
  }
};

}  // namespace boxloss::BOXLOSS_TARGET
