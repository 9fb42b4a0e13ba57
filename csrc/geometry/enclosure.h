// What encloses two rotated rectangles: a box parallel to the target, and their convex hull.
//
// Walk round the hull. At each of the eight directions in which a side of either box faces, one
// of the two reaches further. Wherever that is the prediction, the hull gains a triangle on that
// side, as high as the lead. So its area needs no vertices, and coincident corners are no special
// case.
#pragma once

#include "geometry/rotated.h"

namespace boxloss::BOXLOSS_TARGET {

// How far one interval sticks out of another, at both ends together, from the offset between their
// middles and the difference of their lengths. Ends that coincide share the slope.
template <class V, unsigned A, unsigned B>
BOXLOSS_INLINE auto overhang(const Dual<V, A>& offset, const Dual<V, B>& excess) {
  const V high = fma(excess.value, 0.5, offset.value), low = fma(excess.value, 0.5, -offset.value);
  return chain(max(max(high, low), max(excess.value, 0)), offset, step(high) - step(low), excess,
               0.5 * (step(high) + step(low)));
}

// The length of a box's shadow on an axis of the other box, which `side` lies nearest to.
template <class Pair, class Side, class OtherSide>
BOXLOSS_INLINE auto shadow(const Pair& pair, const Side& side, const OtherSide& other) {
  return side * pair.cos + other * abs(pair.sin);
}

// How far the prediction sticks out along the target's width, and along its height.
template <class Pair>
BOXLOSS_INLINE auto overhang_w(const Pair& pair) {
  return overhang(pair.x, shadow(pair, pair.w, pair.h) - pair.target_w);
}

template <class Pair>
BOXLOSS_INLINE auto overhang_h(const Pair& pair) {
  return overhang(pair.y, shadow(pair, pair.h, pair.w) - pair.target_h);
}

template <class Pair>
BOXLOSS_INLINE auto squared_enclosing_diagonal(const Pair& pair) {
  return square(pair.target_w + overhang_w(pair)) + square(pair.target_h + overhang_h(pair));
}

template <class Pair>
BOXLOSS_INLINE auto hull_area(const Pair& pair) {
  const auto x = pair.pred_frame_x(), y = pair.pred_frame_y();
  const auto excess_w = pair.w - shadow(pair, pair.target_w, pair.target_h);
  const auto excess_h = pair.h - shadow(pair, pair.target_h, pair.target_w);
  const auto own_w = overhang(x, excess_w);
  const auto own_h = overhang(y, excess_h);
  const auto on_target = pair.target_h * overhang_w(pair) + pair.target_w * overhang_h(pair);
  const auto area = pair.target_area() + 0.5 * (on_target + (pair.h * own_w + pair.w * own_h));
  // Around a far smaller target, the sum's rounding would outweigh the slope of IoU.
  const auto holds_target =
      (excess_w.value > 2 * abs(x.value)) & (excess_h.value > 2 * abs(y.value));
  return select(holds_target, pair.area(), area);
}

}  // namespace boxloss::BOXLOSS_TARGET
