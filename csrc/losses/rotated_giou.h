// The generalised and distance forms of exact rotated IoU, which pull boxes that are apart.
#pragma once

#include "geometry/enclosure.h"
#include "geometry/intersection.h"
#include "losses/loss.h"

namespace boxloss::BOXLOSS_TARGET {

struct RotatedGIoU : Similarity<Rotated> {
  static constexpr const char* kName = "rotated_giou";
  static constexpr double kLowest = -1;

  template <class Pair, class T>
  static BOXLOSS_INLINE auto formula(const Pair& pair, const Options<T>&) {
    const auto shared = intersection(pair);
    const auto covered = pair.union_given(shared);
    auto filled = covered / hull_area(pair);
    filled.value = min(filled.value, 1);  // rounding must not lift it above IoU
    return shared / covered + (filled - 1);
  }
};

struct RotatedDIoU : Similarity<Rotated> {
  static constexpr const char* kName = "rotated_diou";
  static constexpr double kLowest = -1;

  template <class Pair, class T>
  static BOXLOSS_INLINE auto formula(const Pair& pair, const Options<T>&) {
    const auto shared = intersection(pair);
    const auto squared_offset = square(pair.x) + square(pair.y);
    return shared / pair.union_given(shared) - squared_offset / squared_enclosing_diagonal(pair);
  }
};

}  // namespace boxloss::BOXLOSS_TARGET
