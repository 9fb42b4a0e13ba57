// IoU of axis-aligned boxes, and its generalised, distance and complete forms.
#pragma once

#include "losses/loss.h"

namespace boxloss::BOXLOSS_TARGET {

struct IoU : Similarity<Aligned> {
  static constexpr const char* kName = "iou";
  static constexpr bool kZeroWhenApart = true;

  template <class Pair, class Settings>
  static BOXLOSS_INLINE auto formula(const Pair& pair, const Settings&) {
    return pair.iou();
  }
};

struct GIoU : Similarity<Aligned> {
  static constexpr const char* kName = "giou";
  static constexpr double kLowest = -1;

  template <class Pair, class Settings>
  static BOXLOSS_INLINE auto formula(const Pair& pair, const Settings&) {
    const auto enclosing = pair.enclosing_w() * pair.enclosing_h();
    return pair.iou() + (pair.union_given(pair.intersection()) / enclosing - 1);
  }
};

struct DIoU : Similarity<Aligned> {
  static constexpr const char* kName = "diou";
  static constexpr double kLowest = -1;

  template <class Pair, class Settings>
  static BOXLOSS_INLINE auto formula(const Pair& pair, const Settings&) {
    return pair.iou() - pair.squared_offset() / pair.squared_diagonal();
  }
};

struct CIoU : Similarity<Aligned> {
  static constexpr const char* kName = "ciou";
  static constexpr double kLowest = -1.5;

  template <class Pair, class Settings>
  static BOXLOSS_INLINE auto formula(const Pair& pair, const Settings& options) {
    const auto aspect = pair.aspect_mismatch();
    // A bare value: by its definition the trade-off is constant in the gradient.
    const auto trade_off =
        select(aspect.value > 0, aspect.value / (1 - pair.iou().value + aspect.value), 0);
    return DIoU::formula(pair, options) - trade_off * aspect;
  }
};

}  // namespace boxloss::BOXLOSS_TARGET
