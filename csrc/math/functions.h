// The functions that formulas apply to dual numbers, each with a slope free of cancellation.
#pragma once

#include "math/dual.h"

namespace boxloss::BOXLOSS_TARGET {

template <class V, unsigned A>
BOXLOSS_INLINE auto square(const Dual<V, A>& a) {
  return chain(square(a.value), a, a.value + a.value);
}

template <class V, unsigned A>
BOXLOSS_INLINE auto reciprocal(const Dual<V, A>& a) {
  const V inverse = 1 / a.value;
  return chain(inverse, a, -square(inverse));
}

// The slope at 0 is the mean of the two sides'.
template <class V, unsigned A>
BOXLOSS_INLINE auto abs(const Dual<V, A>& a) {
  return chain(abs(a.value), a, step(a.value) - step(-a.value));
}

// For a > 0.
template <class V, unsigned A>
BOXLOSS_INLINE auto sqrt(const Dual<V, A>& a) {
  const V root = sqrt(a.value);
  return chain(root, a, 0.5 / root);
}

// The root of a squared distance, whose slope at the minimum counts as 0.
template <class V, unsigned A>
BOXLOSS_INLINE auto distance_from_square(const Dual<V, A>& a) {
  const V root = sqrt(a.value);
  return chain(root, a, select(root > 0, 0.5 / root, 0));
}

template <class V, unsigned A>
BOXLOSS_INLINE auto exp(const Dual<V, A>& a) {
  const V value = exponential(a.value).value;
  return chain(value, a, value);
}

template <class V, unsigned A>
BOXLOSS_INLINE auto expm1(const Dual<V, A>& a) {
  const auto result = exponential(a.value);
  return chain(result.minus_one, a, result.value);
}

template <class V, unsigned A>
BOXLOSS_INLINE auto log(const Dual<V, A>& a) {
  return chain(logarithm(a.value, a.value - 1).value, a, 1 / a.value);
}

template <class V, unsigned A>
BOXLOSS_INLINE auto log1p(const Dual<V, A>& a) {
  return chain(logarithm(1 + a.value, a.value).value, a, 1 / (1 + a.value));
}

// a - 1 - ln(a), given a - 1 in full precision.
template <class V, unsigned A>
BOXLOSS_INLINE auto log_gap(const Dual<V, A>& a, Constant<V> a_minus_one) {
  return chain(logarithm(a.value, a_minus_one).gap, a, a_minus_one / a.value);
}

// a / (a + knee), which rises from 0 towards 1.
template <class V, unsigned A>
BOXLOSS_INLINE auto saturate(const Dual<V, A>& a, Constant<V> knee) {
  const V inverse = 1 / (a.value + knee);
  return chain(a.value / (a.value + knee), a, knee * inverse * inverse);
}

// Quadratic within `beta` of 0 and linear beyond; plain |a| when beta is 0.
template <class V, unsigned A>
BOXLOSS_INLINE auto smooth_l1(const Dual<V, A>& a, Constant<V> beta) {
  const V slope = clamp(a.value * (1 / max(beta, 1e-30)), -1, 1);
  return chain(slope * fma(slope, -0.5 * beta, a.value), a, slope);
}

// A tie shares the slope equally.
template <class V, unsigned A, unsigned B>
BOXLOSS_INLINE auto max(const Dual<V, A>& a, const Dual<V, B>& b) {
  const V share = step(a.value - b.value);
  return chain(max(a.value, b.value), a, share, b, 1 - share);
}

template <class V, unsigned A, unsigned B>
BOXLOSS_INLINE auto min(const Dual<V, A>& a, const Dual<V, B>& b) {
  return -max(-a, -b);
}

// a * b - c * d.
template <class V, unsigned A, unsigned B, unsigned C, unsigned D>
BOXLOSS_INLINE auto cross(const Dual<V, A>& a, const Dual<V, B>& b, const Dual<V, C>& c,
                          const Dual<V, D>& d) {
  const V value = cross(a.value, b.value, c.value, d.value);
  return chain(value, a, b.value, b, a.value, c, -d.value, d, -c.value);
}

// a * a - b * b.
template <class V, unsigned A, unsigned B>
BOXLOSS_INLINE auto difference_of_squares(const Dual<V, A>& a, const Dual<V, B>& b) {
  return chain((a.value - b.value) * (a.value + b.value), a, 2 * a.value, b, -2 * b.value);
}

}  // namespace boxloss::BOXLOSS_TARGET
