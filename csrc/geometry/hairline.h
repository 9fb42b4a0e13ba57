// A dart with hairline arms fills little of its hull, so its overlap is a small difference of large
// areas in any frame. Such pairs are worked out again in float64, out of line.
#pragma once

#include "geometry/outline.h"
#include "math/widening.h"

namespace boxloss::BOXLOSS_TARGET {

// The sum that outline.h describes, one pair of edges at a time, which needs few registers.
template <class V>
BOXLOSS_RARE V iou_in_float64(Outline<V> a, Outline<V> b) {
  using Wide = Lanes<double>;
  constexpr double kNoise = 1e-9;  // shapes that are apart must share exactly nothing
  Numbers<float, V::kCount> result;
  BOXLOSS_KEEP_LOOP
  for (int first = 0; first < V::kCount; first += Wide::kCount) {
    const auto wide = [first](V narrow) { return widened(narrow, first); };
    const auto height = [&](const Outline<V>& o, Wide x) {
      const Wide place = (x - wide(o.x[0])) / (wide(o.x[1]) - wide(o.x[0]));
      return fma(place, wide(o.y[1]) - wide(o.y[0]), wide(o.y[0]) - wide(a.y[0]));
    };
    const auto area = [&](const Outline<V>& o) {
      return 0.5 * abs((wide(o.x[2]) - wide(o.x[0])) * (wide(o.y[3]) - wide(o.y[1])) -
                       (wide(o.y[2]) - wide(o.y[0])) * (wide(o.x[3]) - wide(o.x[1])));
    };
    Wide shared = 0;
    BOXLOSS_KEEP_LOOP
    for (int pair = 0; pair < kCorners * kCorners; ++pair) {
      const Wide left = wide(max(min(a.x[0], a.x[1]), min(b.x[0], b.x[1])));
      const Wide right = wide(min(max(a.x[0], a.x[1]), max(b.x[0], b.x[1])));
      const Gap<Wide> gap(height(b, left) - height(a, left), height(b, right) - height(a, right));
      const Wide part = 0.5 * (right - left) * gap.covered * gap.above;
      const Wide sign = wide(times_sign(a.x[1] - a.x[0], b.x[1] - b.x[0]));
      shared = shared - select(left < right, times_sign(part, sign), 0);
      b.advance();
      if (pair % kCorners == kCorners - 1) a.advance();
    }
    shared = clamp(shared, 0, min(area(a), area(b)));
    const Wide iou = shared / max(area(a) + (area(b) - shared), kMinArea);
    const auto lanes = bit_cast<Numbers<double, Wide::kCount>>(select(iou > kNoise, iou, 0));
    for (int lane = 0; lane < Wide::kCount; ++lane) result.at[first + lane] = float(lanes.at[lane]);
  }
  return bit_cast<V>(result);
}

}  // namespace boxloss::BOXLOSS_TARGET
