// Angles modulo a quarter turn. A box turned by one is the box with its sides exchanged, so no
// formula needs more than the remainder, within pi / 4 of zero, and whether the count was odd.
#pragma once

#include "geometry/kind.h"
#include "math/twofold.h"

namespace boxloss::BOXLOSS_TARGET {

enum AngleFormat : Format { kRadians, kDegrees };

template <class V>
struct Turn {
  V radians;
  typename V::Mask odd;
};

template <class V>
struct Direction {
  V cos, sin;
};

template <class V>
struct AngleUnit {
  using T = typename V::Scalar;
  static constexpr double kQuarterError = (kPi / 2 - T(kPi / 2)) + 6.123233995736766e-17;

  T quarter, quarter_error, per_quarter;
  T to_radians;  // negative for degrees, which count the other way round

  BOXLOSS_INLINE explicit AngleUnit(Format format) {
    const bool degrees = format == kDegrees;
    quarter = degrees ? T(90) : T(kPi / 2);
    quarter_error = degrees ? T(0) : T(kQuarterError);
    per_quarter = degrees ? T(1.0 / 90) : T(2 / kPi);
    to_radians = degrees ? T(-kPi / 180) : T(1);
  }

  // Takes half turns off an angle that is too large for `reduce`.
  BOXLOSS_INLINE V tame(V angle) const {
    constexpr double kLimit = 65536;
    while (__builtin_expect(any(abs(angle) > kLimit), 0)) {
      const V size = abs(angle);
      const V quarters = 2 * (fma(size, T(0.5) * per_quarter, kRounder<V>) - kRounder<V>);
      const V rest = fma(quarters, -quarter_error, exact_fma(quarters, -quarter, size));
      angle = select(size > kLimit, times_sign(rest, angle), angle);
    }
    return angle;
  }

  // Reduces angle + correction, where the correction is below the angle's last bit.
  BOXLOSS_INLINE Turn<V> reduce(V angle, V correction) const {
    const V rounded = fma(angle, per_quarter, kRounder<V>), quarters = rounded - kRounder<V>;
    const V rest = exact_fma(quarters, -quarter, angle) + fma(quarters, -quarter_error, correction);
    return {rest * to_radians, (rounded.bits() & 1) != 0};
  }

  // Exact to the last bit of the remainder: thin boxes a half turn apart depend on it.
  BOXLOSS_INLINE Turn<V> difference(V a, V b) const {
    return reduce(a - b, subtraction_error(a, b));
  }

  // The direction of a box's width, up to a sign that no box can tell.
  BOXLOSS_INLINE Direction<V> axis(V angle) const {
    const Turn<V> turn = reduce(angle, 0);
    const V cos = small_cos(turn.radians), sin = small_sin(turn.radians);
    return {select(turn.odd, -sin, cos), select(turn.odd, cos, sin)};
  }
};

// The offset between two centres along the sides of a box at `angle`, each part to its own last
// bit. A thin box that is slid along its length needs this: the small part is lost otherwise.
template <class V>
BOXLOSS_RARE Point<V> precise_offset(V to_x, V to_y, V from_x, V from_y, V angle, Format format) {
  using Wide = Twofold<V>;
  const AngleUnit<V> unit(format);
  const V rounded = fma(angle, unit.per_quarter, kRounder<V>), quarters = rounded - kRounder<V>;
  const Wide rest =
      Wide::difference(exact_fma(quarters, -unit.quarter, angle), quarters * unit.quarter_error);
  const Wide radians = format == kDegrees ? rest * Wide::constant(-kPi / 180) : rest;
  const Wide cos = Wide::template series<0>(radians),
             sin = radians * Wide::template series<1>(radians);
  const Wide dx = Wide::difference(to_x, from_x), dy = Wide::difference(to_y, from_y);
  const V along = (dx * cos - -dy * sin).rounded(), across = (dy * cos - dx * sin).rounded();
  const auto odd = (rounded.bits() & 1) != 0;
  return {select(odd, across, along), select(odd, -along, across)};
}

}  // namespace boxloss::BOXLOSS_TARGET
