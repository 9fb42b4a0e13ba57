// The Gaussian Angle term alone.
#pragma once

#include "losses/loss.h"
#include "losses/terms.h"

namespace boxloss::BOXLOSS_TARGET {

struct GaussianAngle : Loss<GaussianAngle, Rotated> {
  static constexpr const char* kName = "gaussian_angle";
  static constexpr bool kReadsPredSides = false;

  template <class T>
  using Options = AngleTerm<T>;

  template <class Pair, class T>
  static BOXLOSS_INLINE auto loss(const Pair& pair, const AngleTerm<T>& angle) {
    return angle(pair);
  }
};

}  // namespace boxloss::BOXLOSS_TARGET
