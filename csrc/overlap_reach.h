// How near two boxes must be for their overlap to pass a threshold.
#pragma once

#include <cmath>

#include "losses/list.h"
#include "reach.h"

namespace boxloss::BOXLOSS_TARGET {

// Such boxes' bounds meet once each is scaled about its centre.
struct Reach {
  static constexpr double kRounding = 1e-4;  // far above the error of any overlap

  float scale = 0;  // 0 where no distance is too far

  static Reach of(const Formula& formula, double threshold) {
    Reach reach;
    visit_metric(formula.index, [&](auto metric) {
      using L = decltype(metric);
      if constexpr (L::kZeroWhenApart) {
        reach.scale = threshold >= 0;
      } else if constexpr (L::kLowest < 0) {  // an IoU less a penalty
        reach.scale = threshold >= kRounding;
      } else if constexpr (std::is_same_v<L, ProbIoU>) {
        // Without min_variance a deviation is at most half the bounds over sqrt(3), and the
        // Bhattacharyya distance at least (offset / (2 * the sum of the deviations))^2.
        const double hellinger = 1 + kRounding - lesser(threshold, 1.0);
        if (hellinger < 1) reach.scale = 2 * std::sqrt(-std::log1p(-hellinger * hellinger) / 3);
      }
    });
    return reach;
  }

  template <class V>
  BOXLOSS_INLINE Bounds<V> around(const Bounds<V>& box) const {
    constexpr auto kSlack = 2 * std::numeric_limits<typename V::Scalar>::epsilon();
    const auto growth = [&](V low, V high) {
      return fma(high - low, 0.5f * (scale - 1), (abs(low) + abs(high)) * (kSlack * (scale + 1)));
    };
    const V x = growth(box.low_x, box.high_x), y = growth(box.low_y, box.high_y);
    Bounds<V> scaled{box.low_x - x, box.low_y - y, box.high_x + x, box.high_y + y};
    return select(is_somewhere(box), scale > 0 ? scaled : Bounds<V>::everywhere(), box);
  }
};

}  // namespace boxloss::BOXLOSS_TARGET
