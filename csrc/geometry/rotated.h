// A pair of rotated boxes, seen from the target's frame.
#pragma once

#include "geometry/angle.h"
#include "geometry/variables.h"

namespace boxloss::BOXLOSS_TARGET {

struct Rotated {
  static constexpr int kColumns = 5;

  // All that can be worked out from one box alone.
  template <class V>
  struct Box {
    V x, y, w, h, angle;
    Direction<V> axis;
    V checksum;          // finite if every column is
    V reach_x, reach_y;  // half of the enclosing box, and a little more for rounding
  };

  // The prediction is turned by at most pi / 4, its sides exchanged where that is needed.
  // `frame` is the direction of the target's width.
  template <class V>
  struct Values : PairValues<V> {
    Direction<V> turn, frame;
    typename V::Mask exchanged;
  };

  template <class V, unsigned kBy>
  struct Pair : PairVariables<V, kBy> {
    Dual<V, kBy & kAngle> angle, cos, sin;  // `angle` is there for its slope alone

    BOXLOSS_INLINE explicit Pair(const Values<V>& values)
        : PairVariables<V, kBy>(values),
          angle(variable<kBy & kAngle>(V(0))),
          cos(chain(values.turn.cos, angle, -values.turn.sin)),
          sin(chain(values.turn.sin, angle, values.turn.cos)) {}

    // The same offset between the centres, along the prediction's sides.
    BOXLOSS_INLINE auto pred_frame_x() const { return this->x * cos + this->y * sin; }
    BOXLOSS_INLINE auto pred_frame_y() const { return this->y * cos - this->x * sin; }
  };

  template <class V>
  static BOXLOSS_INLINE Box<V> read(const V* columns, Format format) {
    const AngleUnit<V> unit(format);
    const V x = columns[0], y = columns[1], w = columns[2], h = columns[3];
    const V angle = unit.tame(columns[4]), checksum = (x + y) + (w + h) + angle;
    const Direction<V> axis = unit.axis(angle);
    const V cos = 0.5 * abs(axis.cos), sin = 0.5 * abs(axis.sin);
    const V margin = fma(w + h, 1e-5, kMinSide);
    const V reach_x = fma(w, cos, fma(h, sin, margin)), reach_y = fma(w, sin, fma(h, cos, margin));
    return {x, y, w, h, angle, axis, checksum, reach_x, reach_y};
  }

  // True only for finite boxes that cannot touch.
  template <class V>
  static BOXLOSS_INLINE auto far_apart(const Box<V>& a, const Box<V>& b) {
    const V gap =
        max(abs(a.x - b.x) - (a.reach_x + b.reach_x), abs(a.y - b.y) - (a.reach_y + b.reach_y));
    return fma(a.checksum + b.checksum, 0, gap) > 0;
  }

  template <class V>
  static BOXLOSS_INLINE Values<V> relate(const Box<V>& pred, const Box<V>& target, Format format) {
    const Turn<V> turn = AngleUnit<V>(format).difference(pred.angle, target.angle);
    const auto [x, y] = offset(pred, target, format);
    const V w = select(turn.odd, pred.h, pred.w), h = select(turn.odd, pred.w, pred.h);
    const typename V::Mask identical = (pred.x == target.x) & (pred.y == target.y) &
                                       (turn.radians == 0) & (w == target.w) & (h == target.h);
    return {{x, y, w, h, target.w, target.h, identical},
            {small_cos(turn.radians), small_sin(turn.radians)},
            target.axis,
            turn.odd};
  }

  // From slopes by the variables to slopes by each box's columns.
  template <class V>
  static BOXLOSS_INLINE void pull_back(const Slopes<V>& by, const Values<V>& values, Format format,
                                       V* pred, V* target) {
    const V to_radians = AngleUnit<V>(format).to_radians;
    pred[0] = fma(by.x, values.frame.cos, -(by.y * values.frame.sin));
    pred[1] = fma(by.x, values.frame.sin, by.y * values.frame.cos);
    pred[2] = select(values.exchanged, by.h, by.w);
    pred[3] = select(values.exchanged, by.w, by.h);
    pred[4] = by.angle * to_radians;
    target[0] = -pred[0];
    target[1] = -pred[1];
    target[2] = by.target_w;
    target[3] = by.target_h;
    target[4] = (by.x * values.y - by.y * values.x - by.angle) * to_radians;  // it turns the frame
  }

 private:
  template <class V>
  static BOXLOSS_INLINE Point<V> offset(const Box<V>& pred, const Box<V>& target, Format format) {
    const V dx = pred.x - target.x, dy = pred.y - target.y;
    const auto [cos, sin] = target.axis;
    const V x = fma(dx, cos, dy * sin), y = fma(dy, cos, -(dx * sin));
    if constexpr (!V::kWide) {
      // Many widths along a thin target, yet so close to it that rounding would show.
      const V along = abs(dx) + abs(dy), width = min(target.w, target.h);
      const auto slid = (along > 16 * fma(0.25, min(abs(x), abs(y)), width)) &
                        (along < 2 * (target.w + target.h));
      if (__builtin_expect(any(slid), 0)) {
        const auto precise =
            precise_offset(pred.x, pred.y, target.x, target.y, target.angle, format);
        return {select(slid, precise.x, x), select(slid, precise.y, y)};
      }
    }
    return {x, y};
  }
};

}  // namespace boxloss::BOXLOSS_TARGET
