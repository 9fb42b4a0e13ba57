// What the kinds of box have in common. kinds.h says what each must provide.
#pragma once

#include "call.h"
#include "math/functions.h"

namespace boxloss::BOXLOSS_TARGET {

constexpr double kMinSide = 1e-7;
constexpr unsigned kByNothing = 0;  // the variables of a kernel that computes no gradient

template <class V>
struct Point {
  V x, y;
};

// An upright rectangle around a box, with room for rounding.
template <class V>
struct Extent {
  V left, top, right, bottom;

  // NaN for a poisoned box, so that it is never taken to be apart from another.
  static BOXLOSS_INLINE Extent around(Point<V> low, Point<V> high, V margin, V poison) {
    const V room = margin + poison;
    return {low.x - room, low.y - room, high.x + room, high.y + room};
  }

  friend BOXLOSS_INLINE typename V::Mask apart(const Extent& a, const Extent& b) {
    return (a.right < b.left) | (b.right < a.left) | (a.bottom < b.top) | (b.bottom < a.top);
  }
};

// What can be wrong with a pair of finite boxes.
template <class V>
struct Defects {
  typename V::Mask no_area;          // either box; an overlap then has its lowest value
  typename V::Mask padding;          // the target; a loss then does not count
  typename V::Mask negative_target;  // an error
};

// 0, or NaN if a column is not finite or too large for the formulas: from about 3e18 in float32,
// where a few squares no longer fit, and from 1e36 in float64.
template <int kCount, class V>
BOXLOSS_INLINE V poison_of(const V* columns) {
  V squares = square(columns[0]);
  BOXLOSS_UNROLL
  for (int i = 1; i < kCount; ++i) squares = fma(columns[i], columns[i], squares);
  return 0 * (squares * (V::kWide ? 1e236 : 32));
}

}  // namespace boxloss::BOXLOSS_TARGET
