// The Gaussian Angle term alone.
#pragma once

#include "losses/loss.h"
#include "losses/terms.h"

namespace boxloss::BOXLOSS_TARGET {

struct GaussianAngle : GaussianLoss {
  static constexpr const char* kName = "gaussian_angle";
  static constexpr bool kReadsPredSides = false;
  BOXLOSS_OPTIONS(ga_weight, ga_lambda);

  template <class Pair, class T>
  static BOXLOSS_INLINE auto formula(const Pair& pair, const Options<T>& options) {
    return angle_term(pair, options);
  }
};

}  // namespace boxloss::BOXLOSS_TARGET
