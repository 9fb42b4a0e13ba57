// Modulated Kalman IoU: 1 - (4 - alpha) / (A + B - alpha), with the centre and angle terms.
#pragma once

#include "losses/loss.h"
#include "losses/terms.h"

namespace boxloss::BOXLOSS_TARGET {

struct MKIoU : Loss<MKIoU, Rotated> {
  static constexpr const char* kName = "mkiou";
  static constexpr Use kUse = Use::kOverlap;

  template <class T>
  struct Options {
    T four_minus_alpha;
    CenterTerm<T> center;
    AngleTerm<T> angle;
  };

  template <class Pair, class T>
  static BOXLOSS_INLINE auto loss(const Pair& pair, const Options<T>& options) {
    const auto shape = saturate(kalman_excess(pair), options.four_minus_alpha);
    return options.angle.added_to(shape + options.center(pair), pair);
  }
};

}  // namespace boxloss::BOXLOSS_TARGET
