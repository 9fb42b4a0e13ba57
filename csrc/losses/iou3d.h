// IoU of upright 3-D boxes, and its generalised and distance forms.
#pragma once

#include "geometry/enclosure.h"
#include "geometry/intersection.h"
#include "losses/loss.h"

namespace boxloss::BOXLOSS_TARGET {

// A product of three lengths can overflow, so heights are in units of the taller box's. A ratio of
// volumes is given its slopes before they meet the areas, for the same reason.
template <class Pair>
class Volumes {
  using V = typename Pair::Value;

  const Pair& pair_;
  decltype(intersection(pair_)) footprint_;
  V shared_height_, height_, target_height_;

 public:
  V unit, iou, covered;

  BOXLOSS_INLINE explicit Volumes(const Pair& pair) : pair_(pair), footprint_(intersection(pair)) {
    unit = max(pair.height.value, pair.target_height.value);
    shared_height_ = max(pair.shared_height.value, 0) / unit;
    height_ = pair.height.value / unit;
    target_height_ = pair.target_height.value / unit;
    const V shared = footprint_.value * shared_height_;
    covered = pair.area().value * height_ + (pair.target_area().value * target_height_ - shared);
    iou = shared / covered;
  }

  // IoU + rate * the union, with `rate` held constant, and with `value` as its value.
  BOXLOSS_INLINE auto with_slopes(V value, V rate) const {
    const V per_covered = 1 / covered, per_height = 1 / unit;
    const V by_both = rate - iou * per_covered, by_shared = per_covered - by_both;
    const V footprint = select(shared_height_ > 0, footprint_.value, 0);
    const auto area = pair_.area();
    const auto target_area = pair_.target_area();
    return chain(value, footprint_, by_shared * shared_height_, pair_.shared_height,
                 by_shared * footprint * per_height, area, by_both * height_, pair_.height,
                 by_both * area.value * per_height, target_area, by_both * target_height_,
                 pair_.target_height, by_both * target_area.value * per_height);
  }
};

struct IoU3D : Similarity<Cuboid> {
  static constexpr const char* kName = "iou3d";
  static constexpr bool kZeroWhenApart = true;

  template <class Pair, class Settings>
  static BOXLOSS_INLINE auto formula(const Pair& pair, const Settings&) {
    const Volumes<Pair> volumes(pair);
    return volumes.with_slopes(volumes.iou, 0);
  }
};

struct GIoU3D : Similarity<Cuboid> {
  static constexpr const char* kName = "giou3d";
  static constexpr double kLowest = -1;

  template <class Pair, class Settings>
  static BOXLOSS_INLINE auto formula(const Pair& pair, const Settings&) {
    const Volumes<Pair> volumes(pair);
    const auto hull = hull_area(pair);
    const auto span = pair.enclosing_height();
    const auto scaled_span = span.value / volumes.unit;
    const auto filled = min(volumes.covered / hull.value / scaled_span, 1);
    const auto giou = volumes.with_slopes(volumes.iou + (filled - 1), filled / volumes.covered);
    return chain(giou.value, giou, 1, hull, -filled / hull.value, span, -filled / span.value);
  }
};

struct DIoU3D : Similarity<Cuboid> {
  static constexpr const char* kName = "diou3d";
  static constexpr double kLowest = -1;

  template <class Pair, class Settings>
  static BOXLOSS_INLINE auto formula(const Pair& pair, const Settings& options) {
    const auto squared_offset = square(pair.x) + square(pair.y) + square(pair.z);
    const auto diagonal = squared_enclosing_diagonal(pair) + square(pair.enclosing_height());
    return IoU3D::formula(pair, options) - squared_offset / diagonal;
  }
};

}  // namespace boxloss::BOXLOSS_TARGET
