// Kullback-Leibler divergence between the two Gaussians.
#pragma once

#include "losses/loss.h"
#include "losses/terms.h"

namespace boxloss::BOXLOSS_TARGET {

struct KLD : GaussianLoss {
  static constexpr const char* kName = "kld";
  enum { kTargetPred, kPredTarget, kMean, kMax, kMin };
  BOXLOSS_OPTIONS(direction, transform, tau, ga_weight, ga_lambda);

  // KL(other || base). The offset is along the base's sides; `surplus` is the other's area less
  // the base's.
  template <class X, class Y, class W, class H, class Area, class V, class Shape>
  static BOXLOSS_INLINE auto divergence(const X& x, const Y& y, const W& w, const H& h,
                                        const Area& other_area, V surplus, const Shape& shape) {
    const auto per_area = reciprocal(w * h);
    const auto ratio = other_area * per_area;
    return 2 * (square(x / w) + square(y / h)) + 0.5 * (ratio * shape) +
           log_gap(ratio, surplus * per_area.value);
  }

  template <class Pair, class T>
  static BOXLOSS_INLINE auto formula(const Pair& pair, const Options<T>& options) {
    const auto shape = shape_mismatch(pair);
    const auto surplus = cross(pair.w, pair.h, pair.target_w, pair.target_h).value;
    auto result = widen<Pair::kVariables>(shape);
    if (options.direction != T(kPredTarget)) {
      result = divergence(pair.pred_frame_x(), pair.pred_frame_y(), pair.w, pair.h,
                          pair.target_area(), -surplus, shape);
    }
    if (options.direction != T(kTargetPred)) {
      const auto reverse =
          divergence(pair.x, pair.y, pair.target_w, pair.target_h, pair.area(), surplus, shape);
      if (options.direction == T(kPredTarget)) result = reverse;
      if (options.direction == T(kMean)) result = 0.5 * (result + reverse);
      if (options.direction == T(kMax)) result = max(result, reverse);
      if (options.direction == T(kMin)) result = min(result, reverse);
    }
    return with_angle_term(transformed(result, options), pair, options);
  }
};

}  // namespace boxloss::BOXLOSS_TARGET
