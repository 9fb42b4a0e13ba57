// A number as the sum of two floats: nearly twice the precision, with no float64 arithmetic.
#pragma once

#include "math/elementary.h"

namespace boxloss::BOXLOSS_TARGET {

template <class V>
struct Twofold {
  using T = typename V::Scalar;

  V high, low;

  static BOXLOSS_INLINE Twofold constant(double value) { return {T(value), T(value - T(value))}; }
  static BOXLOSS_INLINE Twofold difference(V a, V b) { return {a - b, subtraction_error(a, b)}; }

  BOXLOSS_INLINE V rounded() const { return high + low; }

  friend BOXLOSS_INLINE Twofold operator-(Twofold a) { return {-a.high, -a.low}; }

  friend BOXLOSS_INLINE Twofold operator-(Twofold a, Twofold b) {
    const Twofold leading = difference(a.high, b.high);
    return {leading.high, leading.low + (a.low - b.low)};
  }

  friend BOXLOSS_INLINE Twofold operator*(Twofold a, Twofold b) {
    const V product = a.high * b.high;
    return {product, fma(a.high, b.low, fma(a.low, b.high, exact_fma(a.high, b.high, -product)))};
  }

  // For |radians| <= pi / 4: the cosine, or with kFirst = 1 the sine over the angle.
  template <int kFirst>
  static BOXLOSS_INLINE Twofold series(Twofold radians) {
    const Twofold squared = radians * radians;
    Twofold sum = constant(1);
    BOXLOSS_UNROLL
    for (int power = 14 + kFirst; power > 1; power -= 2) {
      sum = constant(1) - sum * squared * constant(1.0 / (power * (power - 1)));
    }
    return sum;
  }
};

}  // namespace boxloss::BOXLOSS_TARGET
