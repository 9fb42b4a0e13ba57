// A pair of upright 3-D boxes: two rotated footprints, and one more axis like an axis-aligned
// box's.
#pragma once

#include "geometry/aligned.h"
#include "geometry/rotated.h"

namespace boxloss::BOXLOSS_TARGET {

constexpr unsigned kZ = 8, kHeight = pred_side(2), kTargetHeight = target_side(2);

struct Cuboid : SideRules<3> {
  static constexpr const char* kName = "3-D";
  static constexpr int kColumns = 7, kAxes = 3;
  static constexpr const char* kFormats[] = {"center3d", "bottom3d"};
  enum : Format { kCenter, kBottom };
  static constexpr unsigned kByPred = Rotated::kByPred | kZ | kHeight;
  static constexpr unsigned kByBoth = Rotated::kByBoth | kByPred | kTargetHeight;
  static constexpr bool kCostly = true;

  template <class V>
  struct Box : Rotated::Box<V> {
    V z, height;
  };

  template <class V>
  struct Centre : Point<V> {
    V z;
  };

  template <class V>
  struct Values : Rotated::Values<V> {
    V z, height, target_height;
    Aligned::Shift<V> along_z;

    BOXLOSS_INLINE Sides<V, 3> sides() const {
      return {{this->w, this->h, height}, {this->target_w, this->target_h, target_height}};
    }
  };

  template <class V, unsigned kBy>
  struct Pair : Rotated::Pair<V, kBy> {
    Dual<V, kBy & kZ> z;
    Dual<V, kBy & kHeight> height;
    Dual<V, kBy & kTargetHeight> target_height;
    Dual<V, kBy&(kZ | kHeight | kTargetHeight)> shared_height;  // or minus the gap

    BOXLOSS_INLINE explicit Pair(const Values<V>& values)
        : Rotated::Pair<V, kBy>(values),
          z(variable<kBy & kZ>(values.z)),
          height(variable<kBy & kHeight>(max(values.height, kMinSide))),
          target_height(variable<kBy & kTargetHeight>(max(values.target_height, kMinSide))),
          shared_height(Aligned::shared_length(values.along_z, z, height, target_height)) {}

    BOXLOSS_INLINE auto enclosing_height() const { return height + target_height - shared_height; }
  };

  template <class V>
  static BOXLOSS_INLINE Box<V> read(const V* columns, Format) {
    const V footprint[] = {columns[0], columns[1], columns[3], columns[4], columns[6]};
    const V upright[] = {columns[2], columns[5]};
    Box<V> box{Rotated::read(footprint, kRadians), upright[0], upright[1]};
    box.poison = box.poison + poison_of<2>(upright);
    return box;
  }

  template <class V>
  static BOXLOSS_INLINE Values<V> relate(const Box<V>& pred, const Box<V>& target, Format format) {
    const Format axis = axis_format(format);
    const auto shift = Aligned::shift(pred.z - target.z, pred.height - target.height, axis);
    Values<V> values{Rotated::relate(pred, target, kRadians),
                     fma(pred.height - target.height, rise(format), pred.z - target.z), pred.height,
                     target.height, shift};
    values.identical = values.identical & (pred.z == target.z) & (pred.height == target.height);
    if (may_be_degenerate(values)) {
      values.z =
          select(pred.height < 0,
                 Aligned::offset(pred.z, pred.height, target.z, target.height, axis), values.z);
      values.along_z = Aligned::raised(shift, values.z, pred.height, target.height);
    }
    return values;
  }

  template <class V>
  static BOXLOSS_INLINE void pull_back(const Dual<V, kByBoth>& loss, const Values<V>& values,
                                       Format format, V* pred, V* target) {
    V pred_footprint[Rotated::kColumns], target_footprint[Rotated::kColumns];
    Rotated::pull_back(loss, values, kRadians, pred_footprint, target_footprint);
    const auto write = [&](const V* footprint, V z, V height, V* columns) {
      columns[0] = footprint[0];
      columns[1] = footprint[1];
      columns[2] = z;
      columns[3] = footprint[2];
      columns[4] = footprint[3];
      columns[5] = fma(z, rise(format), height);
      columns[6] = footprint[4];
    };
    const V z = loss.template by<kZ>();
    write(pred_footprint, z, loss.template by<kHeight>(), pred);
    write(target_footprint, -z, loss.template by<kTargetHeight>(), target);
  }

  template <class V>
  static BOXLOSS_INLINE typename V::Mask has_area(const Box<V>& box) {
    return Rotated::has_area(box) & (box.height > 0);
  }

  template <class V>
  static BOXLOSS_INLINE V size(const Box<V>& box) {
    return Rotated::size(box) * box.height;
  }

  template <class V>
  static BOXLOSS_INLINE Centre<V> centre(const Box<V>& box, Format format) {
    return {Rotated::centre(box, kRadians), fma(box.height, rise(format), box.z)};
  }

  template <class V>
  static BOXLOSS_INLINE Extent<V> extent(const Box<V>& box, Format) {
    return Rotated::extent(box, kRadians);
  }

  template <class V>
  static BOXLOSS_INLINE V depth(const Box<V>& box, const V* point, Format format, V min_side) {
    const auto [low, high] = Aligned::shift(box.z - point[2], box.height, axis_format(format));
    return min(Rotated::depth(box, point, kRadians, min_side),
               fma(max(min_side - box.height, 0), 0.5, min(-low, high)));
  }

 private:
  static BOXLOSS_INLINE Format axis_format(Format format) {
    return format == kBottom ? Aligned::kCornerSize : Aligned::kCenterSize;
  }

  // The share of the height by which the centre lies above z.
  static BOXLOSS_INLINE float rise(Format format) { return format == kBottom ? 0.5f : 0.0f; }
};

}  // namespace boxloss::BOXLOSS_TARGET
