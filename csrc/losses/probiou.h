// ProbIoU: the Hellinger distance between Gaussians of variance side^2 / 12.
#pragma once

#include "losses/loss.h"
#include "losses/terms.h"

namespace boxloss::BOXLOSS_TARGET {

struct ProbIoU : GaussianLoss {
  static constexpr const char* kName = "probiou";
  static constexpr bool kPairwise = true;
  BOXLOSS_OPTIONS(min_variance, ga_weight, ga_lambda);

  template <class Pair>
  static BOXLOSS_INLINE auto bhattacharyya(const Pair& pair) {
    const auto mismatch = area_mismatch(pair) + shape_mismatch(pair);
    // The offset through the adjugate of the summed covariances, over their determinant.
    const auto spread = square(pair.x * pair.target_h) + square(pair.y * pair.target_w) +
                        square(pair.pred_frame_x() * pair.h) + square(pair.pred_frame_y() * pair.w);
    const auto determinant = (pair.area() * pair.target_area()) * (4 + mismatch);
    return 3 * (spread / determinant) +
           through(mismatch, [](auto sum) { return 0.5 * log1p(0.25 * sum); });
  }

  template <class Pair, class T>
  static BOXLOSS_INLINE auto formula(const Pair& pair, const Options<T>& options) {
    Pair padded = pair;
    if (options.min_variance != 0) {
      const T padding = 12 * options.min_variance;
      padded.w = sqrt(square(pair.w) + padding);
      padded.h = sqrt(square(pair.h) + padding);
      padded.target_w = sqrt(square(pair.target_w) + padding);
      padded.target_h = sqrt(square(pair.target_h) + padding);
    }
    const auto hellinger = through(bhattacharyya(padded), [](auto distance) {
      return distance_from_square(0 - expm1(-distance));
    });
    return with_angle_term(hellinger, pair, options);
  }
};

}  // namespace boxloss::BOXLOSS_TARGET
