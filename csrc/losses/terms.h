// The terms that several Gaussian losses share. Each reads its options from the loss's, by name.
#pragma once

#include "geometry/gaussian.h"

namespace boxloss::BOXLOSS_TARGET {

// center_weight * ln(1 + Smooth L1 of the offset, measured in the target's sides).
template <class Pair, class Options>
BOXLOSS_INLINE auto center_term(const Pair& pair, const Options& options) {
  const auto per_area = reciprocal(pair.target_area()).value;
  const auto per_w = pair.target_h.value * per_area, per_h = pair.target_w.value * per_area;
  const auto x = pair.x * chain(per_w, pair.target_w, -square(per_w));
  const auto y = pair.y * chain(per_h, pair.target_h, -square(per_h));
  return through(smooth_l1(x, options.center_beta) + smooth_l1(y, options.center_beta),
                 [&](auto sum) { return options.center_weight * log1p(sum); });
}

// The Gaussian Angle term. Its exponent 4 - (w/h + h/w)^2 is -(w/h - h/w)^2.
template <class Pair, class Options>
BOXLOSS_INLINE auto angle_term(const Pair& pair, const Options& options) {
  const auto squareness = through(elongation(pair.target_w, pair.target_h), [&](auto stretch) {
    return (4 * options.ga_weight) * exp(-options.ga_lambda * square(stretch));
  });
  return squareness * square(pair.sin * pair.cos);
}

// The term is skipped when it is switched off.
template <class Value, class Pair, class Options>
BOXLOSS_INLINE auto with_angle_term(const Value& loss, const Pair& pair, const Options& options) {
  auto sum = widen<Pair::kVariables>(loss);
  if (options.ga_weight != 0) sum = sum + angle_term(pair, options);
  return sum;
}

// f(distance) with f chosen by `transform`, or 1 - 1 / (tau + f(distance)) when tau is not 0.
template <class Distance, class Options>
BOXLOSS_INLINE auto transformed(const Distance& distance, const Options& options) {
  using T = decltype(options.tau);
  enum { kLog1p, kSqrt, kNone };
  return through(distance, [&](auto d) {
    if (options.transform == T(kLog1p)) d = log1p(d);
    if (options.transform == T(kSqrt)) d = distance_from_square(d);
    return options.tau == 0 ? d : saturate(d + (options.tau - 1), 1);
  });
}

}  // namespace boxloss::BOXLOSS_TARGET
