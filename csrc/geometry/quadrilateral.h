// A pair of quadrilaterals, sheared so that their longest diagonal is upright.
#pragma once

#include "geometry/hairline.h"
#include "math/twofold.h"

namespace boxloss::BOXLOSS_TARGET {

struct Quadrilateral {
  static constexpr const char* kName = "quadrilateral";
  static constexpr int kColumns = 8, kAxes = 2;
  static constexpr const char* kFormats[] = {"xyxyxyxy"};
  static constexpr unsigned kByPred = 0x00ff, kByBoth = 0xffff;  // each corner's x and y in turn
  static constexpr bool kCostly = true;

  // Which corners were exchanged to undo a crossing. It is negated if the winding was reversed too.
  static constexpr int kAsGiven = 1, kMiddleTwo = 2, kLastTwo = 3;

  // No edges cross, and it winds from +x towards +y.
  template <class V>
  struct Box {
    Outline<V> outline;
    V order, area, poison;
  };

  // A quarter turn if `turned`, and then x -= lean * y. Areas and each y stay exact, and a thin
  // shape has small x.
  template <class V>
  struct Frame {
    V lean;
    typename V::Mask turned;

    static BOXLOSS_INLINE Frame along(Point<V> step) {
      const auto turned = abs(step.x) > abs(step.y);
      const Point<V> upright = Frame{0, turned}.turn(step);
      return {select(abs(upright.y) > 1e-30, upright.x / upright.y, 0), turned};
    }

    BOXLOSS_INLINE Point<V> turn(Point<V> p) const {
      return {select(turned, -p.y, p.x), select(turned, p.x, p.y)};
    }
    BOXLOSS_INLINE Point<V> slope_in_frame(Point<V> slope) const {
      const Point<V> p = turn(slope);
      return {p.x, fma(lean, p.x, p.y)};
    }
    BOXLOSS_INLINE Point<V> slope_as_given(Point<V> slope) const {
      const V y = fma(-lean, slope.x, slope.y);
      return {select(turned, y, slope.x), select(turned, -slope.x, y)};
    }
  };

  template <class V>
  struct Values {
    FineOutline<V> pred, target;
    Frame<V> frame;
    V pred_order, target_order;
    V known_iou;  // where it is not negative
    V regrowth;   // 1 / the target's longer extent if the prediction is a point, else 0
    typename V::Mask identical, apart, no_area, padding;
  };

  template <class V, unsigned kBy>
  struct Pair {
    using Value = V;

    const Values<V>& values;

    BOXLOSS_INLINE explicit Pair(const Values<V>& given) : values(given) {}

    BOXLOSS_INLINE auto area() const { return area_of<kBy & kByPred>(values.pred); }
    BOXLOSS_INLINE auto target_area() const { return area_of<kBy & ~kByPred>(values.target); }

    BOXLOSS_INLINE auto intersection() const {
      const Cut<V> cut(values.pred, values.target);
      // The sum leaves rounding noise, so apart and nested shapes get their exact areas.
      const V inner = (cut.inner[0] + cut.inner[1]) + (cut.inner[2] + cut.inner[3]);
      const V most = min(area().value, target_area().value);
      const auto apart = values.apart | ((inner == 0) & (cut.area <= 0.5 * target_area().value));
      const V value = select((inner == 0) | (inner == kCorners), most, clamp(cut.area, 0, most));

      auto shared = widen<kBy>(by_corners<kBy & kByPred>(
          value, [&](int corner) { return cut.slope(values.pred, corner); }));
      if constexpr (kBy == kByBoth) {
        const Cut<V> target_cut(values.target, values.pred);
        shared = shared + by_corners<kBy & ~kByPred>(V(0), [&](int corner) {
                   return target_cut.slope(values.target, corner);
                 });
      }
      return select(apart, variable<0>(V(0)), shared);
    }
  };

  template <class V>
  static BOXLOSS_INLINE Box<V> read(const V* columns, Format) {
    Outline<V> outline{{columns[0], columns[2], columns[4], columns[6]},
                       {columns[1], columns[3], columns[5], columns[7]}};
    const V order = uncrossing(outline);
    outline.swap_where(order == kMiddleTwo, 1, 2);
    outline.swap_where(order == kLastTwo, 2, 3);
    const V area = outline.signed_area();
    outline.swap_where(area < 0, 1, 3);
    return {outline, select(area < 0, -order, order), abs(area), poison_of<kColumns>(columns)};
  }

  template <class V>
  static BOXLOSS_INLINE Values<V> relate(const Box<V>& pred, const Box<V>& target, Format) {
    V known_iou = -1;
    if constexpr (!V::kWide) {
      const auto hairline = is_hairline(pred) | is_hairline(target);
      if (__builtin_expect(any(hairline), 0)) {
        known_iou = select(hairline, iou_in_float64(pred.outline, target.outline), -1);
      }
    }
    const Segment<V> diagonal = longest_diagonal(target.outline, pred.outline);
    const Frame<V> frame = Frame<V>::along(diagonal.step);
    const Point<V> origin = frame.turn(diagonal.start);
    const Extent<V> a = pred.outline.bounds(), b = target.outline.bounds();
    Values<V> values{seen_from(origin, frame, pred.outline),
                     seen_from(origin, frame, target.outline), frame, pred.order, target.order};
    values.apart =
        max(max(a.left - b.right, b.left - a.right), max(a.top - b.bottom, b.top - a.bottom)) >= 0;
    values.known_iou = select(values.apart, 0, known_iou);
    values.padding = target.area == 0;
    values.no_area = values.padding | (pred.area == 0);
    if (__builtin_expect(any((a.left == b.left) & (a.bottom == b.bottom)), 0)) {
      values.identical = same_corners(pred.outline, target.outline);
      values.known_iou = select(values.identical, 1, values.known_iou);
    }
    if (may_be_degenerate(values)) {
      const V longer = max(max(b.right - b.left, b.bottom - b.top), kMinSide);
      values.regrowth = select((a.left == a.right) & (a.top == a.bottom), 1 / longer, 0);
    }
    return values;
  }

  template <class V>
  static BOXLOSS_INLINE void pull_back(const Dual<V, kByBoth>& loss, const Values<V>& values,
                                       Format, V* pred, V* target) {
    const auto write = [&](const V* slopes, V order, V* columns) {
      Outline<V> by;
      BOXLOSS_UNROLL
      for (int i = 0; i < kCorners; ++i) {
        const Point<V> slope = values.frame.slope_as_given({slopes[2 * i], slopes[2 * i + 1]});
        by.x[i] = slope.x;
        by.y[i] = slope.y;
      }
      by.swap_where(order < 0, 1, 3);
      by.swap_where(abs(order) == kMiddleTwo, 1, 2);
      by.swap_where(abs(order) == kLastTwo, 2, 3);
      BOXLOSS_UNROLL
      for (int i = 0; i < kCorners; ++i) {
        columns[2 * i] = by.x[i];
        columns[2 * i + 1] = by.y[i];
      }
    };
    write(loss.partials, values.pred_order, pred);
    write(loss.partials + kColumns, values.target_order, target);
  }

  template <class V>
  static BOXLOSS_INLINE bool may_be_degenerate(const Values<V>& values) {
    return __builtin_expect(any(values.no_area), 0);
  }

  template <class V>
  static BOXLOSS_INLINE Defects<V> defects(const Values<V>& values) {
    return {values.no_area, values.padding, typename V::Mask{}};
  }

  // No edge of a point can move outwards, so its corners are drawn apart like a box's.
  template <class V>
  static BOXLOSS_INLINE void mend(const Values<V>& values, bool regrows, Dual<V, kByBoth>& loss) {
    const V rate = values.regrowth * (regrows ? 0.5f : 0.0f);
    BOXLOSS_UNROLL
    for (int i = 0; i < kCorners; ++i) {
      const Point<V> slope =
          values.frame.slope_in_frame({i == 1 || i == 2 ? -rate : rate, i >= 2 ? -rate : rate});
      loss.partials[2 * i] = loss.partials[2 * i] + slope.x;
      loss.partials[2 * i + 1] = loss.partials[2 * i + 1] + slope.y;
    }
  }

  template <class V>
  static BOXLOSS_INLINE typename V::Mask has_area(const Box<V>& box) {
    return box.area > 0;
  }

  template <class V>
  static BOXLOSS_INLINE V size(const Box<V>& box) {
    return box.area;
  }

  // The mean of the corners.
  template <class V>
  static BOXLOSS_INLINE Point<V> centre(const Box<V>& box, Format) {
    const auto mean = [](const V* at) { return 0.25 * ((at[0] + at[2]) + (at[1] + at[3])); };
    return {mean(box.outline.x), mean(box.outline.y)};
  }

  template <class V>
  static BOXLOSS_INLINE Extent<V> extent(const Box<V>& box, Format) {
    const Extent<V> bounds = box.outline.bounds();
    return Extent<V>::around({bounds.left, bounds.top}, {bounds.right, bounds.bottom}, 0,
                             box.poison);
  }

  // An edge moves out by half of what the shape lacks of `min_side` across it, as a rectangle's
  // would. A sharp corner would then run far ahead, so its bounds grow only as a rectangle's can.
  template <class V>
  static BOXLOSS_INLINE V depth(const Box<V>& box, const V* point, Format, V min_side) {
    const Outline<V>& outline = box.outline;
    V behind[kCorners];
    typename V::Mask dented[kCorners];
    BOXLOSS_UNROLL
    for (int i = 0; i < kCorners; ++i) {
      const Point<V> edge = outline.edge(i);
      const V length = sqrt(fma(edge.x, edge.x, edge.y * edge.y));
      const V ahead = bend(edge, outline.edge(next_corner(i)));
      const V back = bend(outline.edge((i + 3) % kCorners), edge);
      const V width = (max(max(ahead, back), 0) - min(min(ahead, back), 0)) / length;
      const V distance =
          bend(edge, Point<V>{point[0] - outline.x[i], point[1] - outline.y[i]}) / length;
      behind[i] = select(length > 0, fma(max(min_side - width, 0), 0.5, distance), V::kInfinity);
      dented[i] = ahead < 0;
    }
    // Where the outline bends inwards, it is enough to be behind one of the two edges.
    const auto at_corner = [&](int i) {
      const V a = behind[i], b = behind[next_corner(i)];
      return select(dented[i], max(a, b), min(a, b));
    };
    const V inside = select(dented[0] | dented[2], min(at_corner(0), at_corner(2)),
                            min(at_corner(1), at_corner(3)));
    const Extent<V> bounds = outline.bounds();
    return min(inside, 0.75 * min_side + min(min(point[0] - bounds.left, bounds.right - point[0]),
                                             min(point[1] - bounds.top, bounds.bottom - point[1])));
  }

 private:
  template <class V>
  static BOXLOSS_INLINE V bend(Point<V> from, Point<V> to) {
    return cross(from.x, to.y, from.y, to.x);
  }

  // A concave outline turns one way at one corner and the other way at three. Any other that turns
  // both ways crosses or touches itself, and two corners that turn alike share a side of its hull.
  template <class V>
  static BOXLOSS_INLINE V uncrossing(const Outline<V>& outline) {
    // A dart and its hull are far apart, so the edges' rounding errors must not decide.
    const auto error = [&](int i) {
      return Point<V>{subtraction_error(outline.x[next_corner(i)], outline.x[i]),
                      subtraction_error(outline.y[next_corner(i)], outline.y[i])};
    };
    V way[kCorners];
    BOXLOSS_UNROLL
    for (int i = 0; i < kCorners; ++i) {
      const Point<V> in = outline.edge(i), out = outline.edge(next_corner(i));
      const Point<V> in_error = error(i), out_error = error(next_corner(i));
      const V turn = bend(in, out) + ((in.x * out_error.y - in.y * out_error.x) +
                                      (in_error.x * out.y - in_error.y * out.x));
      way[next_corner(i)] = select(turn > 0, V(1), select(turn < 0, V(-1), 0));
    }
    const V first = way[0] * way[1], last = way[2] * way[3];
    const V least = min(min(way[0], way[1]), min(way[2], way[3]));
    const V most = max(max(way[0], way[1]), max(way[2], way[3]));
    return select((least * most < 0) & (first * last >= 0),
                  select(max(first, last) > 0, V(kLastTwo), kMiddleTwo), kAsGiven);
  }

  // Of two neighbouring corners, one is a dart's tip or its dent, and spans most of its hull.
  template <class V>
  static BOXLOSS_INLINE typename V::Mask is_hairline(const Box<V>& box) {
    const auto at = [&](int i) {
      const Point<V> in = box.outline.edge(i), out = box.outline.edge(i + 1);
      return abs(fma(in.x, out.y, -(in.y * out.x)));
    };
    return (box.area > 0) & (max(at(0), at(1)) > 16 * box.area);
  }

  template <class V>
  struct Segment {
    Point<V> start, step;
  };

  template <class V>
  static BOXLOSS_INLINE Segment<V> longest_diagonal(const Outline<V>& a, const Outline<V>& b) {
    const auto longer = [](Segment<V> p, Segment<V> q) {
      const auto first = max(abs(p.step.x), abs(p.step.y)) >= max(abs(q.step.x), abs(q.step.y));
      return Segment<V>{{select(first, p.start.x, q.start.x), select(first, p.start.y, q.start.y)},
                        {select(first, p.step.x, q.step.x), select(first, p.step.y, q.step.y)}};
    };
    const auto of = [&](const Outline<V>& o) {
      return longer({{o.x[0], o.y[0]}, o.step(0, 2)}, {{o.x[1], o.y[1]}, o.step(1, 3)});
    };
    return longer(of(a), of(b));
  }

  template <class V>
  static BOXLOSS_INLINE FineOutline<V> seen_from(Point<V> origin, Frame<V> frame,
                                                 const Outline<V>& outline) {
    using Wide = Twofold<V>;
    FineOutline<V> seen;
    BOXLOSS_UNROLL
    for (int i = 0; i < kCorners; ++i) {
      const Point<V> corner = frame.turn({outline.x[i], outline.y[i]});
      const Wide x = Wide::difference(corner.x, origin.x) -
                     Wide::difference(corner.y, origin.y) * Wide{frame.lean, 0};
      seen.x[i] = x.rounded();
      seen.x_rest[i] = x.low - (seen.x[i] - x.high);
      seen.y[i] = corner.y;
    }
    return seen;
  }

  // From any starting corner.
  template <class V>
  static BOXLOSS_INLINE typename V::Mask same_corners(Outline<V> a, const Outline<V>& b) {
    typename V::Mask found{};
    BOXLOSS_KEEP_LOOP
    for (int start = 0; start < kCorners; ++start) {
      const auto same = [&](int i) { return (a.x[i] == b.x[i]) & (a.y[i] == b.y[i]); };
      found = found | (same(0) & same(1) & same(2) & same(3));
      a.advance();
    }
    return found;
  }

  // A number that depends on one box's corners, by `slope(corner)`.
  template <unsigned kVariables, class V, class Slope>
  static BOXLOSS_INLINE Dual<V, kVariables> by_corners(V value, Slope slope) {
    return make_dual<kVariables>(value, [&](auto variable) {
      constexpr int kColumn = count_bits(variable.value - 1) % kColumns;
      return kColumn % 2 ? slope(kColumn / 2).y : slope(kColumn / 2).x;
    });
  }

  template <unsigned kVariables, class V>
  static BOXLOSS_INLINE Dual<V, kVariables> area_of(const Outline<V>& outline) {
    return by_corners<kVariables>(max(outline.signed_area(), 0), [&](int corner) {
      const Point<V> chord = outline.step((corner + 3) % kCorners, next_corner(corner));
      return Point<V>{0.5 * chord.y, -0.5 * chord.x};
    });
  }
};

}  // namespace boxloss::BOXLOSS_TARGET
