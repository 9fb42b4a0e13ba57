// How the Gaussians of two rotated boxes differ in shape, as sums of squares of differences.
// The matrix forms subtract nearly equal products, which ruins thin boxes and the optimum.
//
// With sides (a, b) and (c, d), m = abcd and the angle t between the boxes:
//   u = (ab - cd)^2 / m                                   is 0 for equal areas,
//   v = ((ad - bc)^2 + (a^2 - b^2)(c^2 - d^2) sin^2 t) / m  is 0 for equal shapes and directions.
// As sin^2 t <= 1/2, the second term of v takes away at most half of the first.
#pragma once

#include "geometry/rotated.h"

namespace boxloss::BOXLOSS_TARGET {

// ln(w) as far as slopes go: the terms below are simplest by the logarithms of the sides.
template <class W, class H>
BOXLOSS_INLINE auto log_side(const W& w, const H& other_side) {
  // One division serves both sides of a box.
  return chain(0, w, other_side.value * (1 / (w.value * other_side.value)));
}

// w / h - h / w.
template <class W, class H>
BOXLOSS_INLINE auto elongation(const W& w, const H& h) {
  const auto per_area = 1 / (w.value * h.value);
  return chain((w.value - h.value) * (w.value + h.value) * per_area,
               log_side(w, h) - log_side(h, w), fma(w.value, w.value, square(h.value)) * per_area);
}

// (ab - cd)^2 / m for some order of the four sides. It is r - 2 + 1 / r with r = ab / cd.
template <class Pair, class V, class LogRatio>
BOXLOSS_INLINE auto ratio_mismatch(const Pair& pair, V a, V b, V c, V d, const LogRatio& log_r) {
  const V per_m = (1 / pair.area().value) * (1 / pair.target_area().value);
  const V difference = cross(a, b, c, d), scaled = difference * per_m;
  return chain(scaled * difference, log_r, scaled * fma(a, b, c * d));
}

// u above.
template <class Pair>
BOXLOSS_INLINE auto area_mismatch(const Pair& pair) {
  const auto a = pair.w;
  const auto b = pair.h;
  const auto c = pair.target_w;
  const auto d = pair.target_h;
  return ratio_mismatch(pair, a.value, b.value, c.value, d.value,
                        log_side(a, b) + log_side(b, a) - log_side(c, d) - log_side(d, c));
}

// v above.
template <class Pair>
BOXLOSS_INLINE auto shape_mismatch(const Pair& pair) {
  const auto a = pair.w;
  const auto b = pair.h;
  const auto c = pair.target_w;
  const auto d = pair.target_h;
  return ratio_mismatch(pair, a.value, d.value, b.value, c.value,
                        log_side(a, b) + log_side(d, c) - log_side(b, a) - log_side(c, d)) +
         elongation(a, b) * (elongation(c, d) * square(pair.sin));
}

// The MKIoU paper's A + B - 4, where A + B = sqrt((4 + u + v)(4 + u)) and KFIoU = 1 / (A + B - 1).
template <class Pair>
BOXLOSS_INLINE auto kalman_excess(const Pair& pair) {
  const auto u = area_mismatch(pair);
  const auto v = shape_mismatch(pair);
  const auto root = sqrt(1 + v.value / (4 + u.value)), per_root = 1 / root;
  return chain(u.value + v.value / (1 + root), u, 0.5 * (root + per_root), v, 0.5 * per_root);
}

}  // namespace boxloss::BOXLOSS_TARGET
