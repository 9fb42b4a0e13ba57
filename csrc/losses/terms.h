// The terms that several Gaussian losses share, each with its options.
#pragma once

#include "geometry/gaussian.h"

namespace boxloss::BOXLOSS_TARGET {

// weight * ln(1 + Smooth L1 of the offset, measured in the target's sides).
template <class T>
struct CenterTerm {
  T weight, beta;

  template <class Pair>
  BOXLOSS_INLINE auto operator()(const Pair& pair) const {
    const auto per_area = reciprocal(pair.target_area()).value;
    const auto per_w = pair.target_h.value * per_area, per_h = pair.target_w.value * per_area;
    const auto x = pair.x * chain(per_w, pair.target_w, -square(per_w));
    const auto y = pair.y * chain(per_h, pair.target_h, -square(per_h));
    return through(smooth_l1(x, beta) + smooth_l1(y, beta),
                   [&](auto sum) { return weight * log1p(sum); });
  }
};

// The Gaussian Angle term. Its exponent 4 - (w/h + h/w)^2 is -(w/h - h/w)^2.
template <class T>
struct AngleTerm {
  T weight, lambda;

  template <class Pair>
  BOXLOSS_INLINE auto operator()(const Pair& pair) const {
    const auto squareness = through(elongation(pair.target_w, pair.target_h), [&](auto stretch) {
      return (4 * weight) * exp(-lambda * square(stretch));
    });
    return squareness * square(pair.sin * pair.cos);
  }

  // loss + the term, which is skipped when it is switched off.
  template <class Value, class Pair>
  BOXLOSS_INLINE auto added_to(const Value& loss, const Pair& pair) const {
    auto sum = widen<Pair::kVariables>(loss);
    if (weight != 0) sum = sum + (*this)(pair);
    return sum;
  }
};

// f(distance), or 1 - 1 / (tau + f(distance)) when tau is not 0.
template <class T>
struct DistanceTransform {
  enum { kLog1p, kSqrt, kNone };
  T function, tau;

  template <class Distance>
  BOXLOSS_INLINE auto operator()(const Distance& distance) const {
    return through(distance, [&](auto d) {
      if (function == T(kLog1p)) d = log1p(d);
      if (function == T(kSqrt)) d = distance_from_square(d);
      return tau == 0 ? d : saturate(d + (tau - 1), 1);
    });
  }
};

}  // namespace boxloss::BOXLOSS_TARGET
