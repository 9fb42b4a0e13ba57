// Modulated Kalman IoU: 1 - (4 - alpha) / (A + B - alpha), with the centre and angle terms.
#pragma once

#include "losses/loss.h"
#include "losses/terms.h"

namespace boxloss::BOXLOSS_TARGET {

struct MKIoU : GaussianLoss {
  static constexpr const char* kName = "mkiou";
  BOXLOSS_OPTIONS(four_minus_alpha, center_weight, center_beta, ga_weight, ga_lambda);

  template <class Pair, class T>
  static BOXLOSS_INLINE auto formula(const Pair& pair, const Options<T>& options) {
    const auto shape = saturate(kalman_excess(pair), options.four_minus_alpha);
    return with_angle_term(shape + center_term(pair, options), pair, options);
  }
};

}  // namespace boxloss::BOXLOSS_TARGET
