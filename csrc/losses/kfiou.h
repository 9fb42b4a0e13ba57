// Kalman filter IoU: a falling function of K = 1 / (A + B - 1), with the centre term.
#pragma once

#include "losses/loss.h"
#include "losses/terms.h"

namespace boxloss::BOXLOSS_TARGET {

struct KFIoU : GaussianLoss {
  static constexpr const char* kName = "kfiou";
  enum { kNone, kExp, kLn };
  BOXLOSS_OPTIONS(transform, center_weight, center_beta, ga_weight, ga_lambda);

  template <class Pair, class T>
  static BOXLOSS_INLINE auto formula(const Pair& pair, const Options<T>& options) {
    const auto shape = through(kalman_excess(pair), [&](auto excess) {
      if (options.transform == T(kLn)) return log(excess + 3);
      const auto shortfall = saturate(excess + 2, 1);
      return options.transform == T(kExp) ? expm1(shortfall) : shortfall;
    });
    return with_angle_term(shape + center_term(pair, options), pair, options);
  }
};

}  // namespace boxloss::BOXLOSS_TARGET
