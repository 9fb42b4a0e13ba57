// What a loss is a function of, whatever the format and the kind of box.
#pragma once

#include "call.h"
#include "math/functions.h"

namespace boxloss::BOXLOSS_TARGET {

constexpr double kMinSide = 1e-7;

constexpr unsigned kX = 1, kY = 2;  // the prediction's centre, seen from the target's
constexpr unsigned kW = 4, kH = 8;
constexpr unsigned kAngle = 16;  // the prediction's, less the target's
constexpr unsigned kTargetW = 32, kTargetH = 64;

// The variables that a kernel differentiates by.
constexpr unsigned kByNothing = 0;
constexpr unsigned kByPred = kX | kY | kW | kH | kAngle;
constexpr unsigned kByBoth = kByPred | kTargetW | kTargetH;

// The variables' values. Sides are as given, and may be below the minimum.
template <class V>
struct PairValues {
  V x, y, w, h, target_w, target_h;
  typename V::Mask identical;
};

// Rare, so worth a branch.
template <class V>
BOXLOSS_INLINE bool has_small_side(const PairValues<V>& values) {
  const V least = min(min(values.w, values.h), min(values.target_w, values.target_h));
  return __builtin_expect(any(!(least >= kMinSide)), 0);
}

template <class V, unsigned kBy>
struct PairVariables {
  using Value = V;
  static constexpr unsigned kVariables = kBy;

  Dual<V, kBy & kX> x;
  Dual<V, kBy & kY> y;
  Dual<V, kBy & kW> w;
  Dual<V, kBy & kH> h;
  Dual<V, kBy & kTargetW> target_w;
  Dual<V, kBy & kTargetH> target_h;

  BOXLOSS_INLINE explicit PairVariables(const PairValues<V>& values)
      : x(variable<kBy & kX>(values.x)),
        y(variable<kBy & kY>(values.y)),
        w(variable<kBy & kW>(max(values.w, kMinSide))),
        h(variable<kBy & kH>(max(values.h, kMinSide))),
        target_w(variable<kBy & kTargetW>(max(values.target_w, kMinSide))),
        target_h(variable<kBy & kTargetH>(max(values.target_h, kMinSide))) {}

  BOXLOSS_INLINE auto area() const { return w * h; }
  BOXLOSS_INLINE auto target_area() const { return target_w * target_h; }

  // In this order the union is never below the intersection, so IoU stays within 1.
  template <class Area>
  BOXLOSS_INLINE auto union_given(const Area& intersection) const {
    return area() + (target_area() - intersection);
  }
};

// A derivative by each variable.
template <class V>
struct Slopes {
  V x, y, w, h, angle, target_w, target_h;

  template <unsigned kLoss>
  static BOXLOSS_INLINE Slopes of(const Dual<V, kLoss>& loss) {
    return {loss.template by<kX>(),      loss.template by<kY>(),     loss.template by<kW>(),
            loss.template by<kH>(),      loss.template by<kAngle>(), loss.template by<kTargetW>(),
            loss.template by<kTargetH>()};
  }
};

}  // namespace boxloss::BOXLOSS_TARGET
