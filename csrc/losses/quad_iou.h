// Exact IoU of two quadrilaterals.
#pragma once

#include "losses/loss.h"

namespace boxloss::BOXLOSS_TARGET {

struct QuadIoU : Similarity<Quadrilateral> {
  static constexpr const char* kName = "quad_iou";
  static constexpr bool kZeroWhenApart = true;

  template <class Pair, class T>
  static BOXLOSS_INLINE auto formula(const Pair& pair, const Options<T>&) {
    using V = typename Pair::Value;
    const auto shared = pair.intersection();
    const auto covered = pair.area() + (pair.target_area() - shared);
    const V per_covered = 1 / max(covered.value, kMinArea);
    const V known = pair.values.known_iou;
    const V iou = select(known >= 0, known, shared.value / max(covered.value, kMinArea));
    return chain(iou, shared, per_covered, covered,
                 select(covered.value < kMinArea, 0, -iou * per_covered));
  }
};

}  // namespace boxloss::BOXLOSS_TARGET
