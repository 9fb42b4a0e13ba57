// The area that two quadrilaterals share, concave ones included, without a list of vertices.
//
// Both wind from +x towards +y. A point is inside one if the edges above it, each counted with the
// sign of its direction in x, do not cancel. So the shared area is a signed sum, over all pairs of
// edges, of the area by which one lies above the other. Each term is continuous in the corners, so
// edges that coincide are no special case.
//
// The same sum tells which part of an edge is inside the other shape, and only that part changes
// the area when it moves.
#pragma once

#include "geometry/kind.h"

namespace boxloss::BOXLOSS_TARGET {

constexpr double kMinArea = kMinSide * kMinSide;  // of a union
constexpr int kCorners = 4;
constexpr int next_corner(int corner) { return (corner + 1) % kCorners; }

// Drops the first entry and appends one. A loop can then take each in turn from a fixed register.
template <class V>
BOXLOSS_INLINE void shift_in(V (&entries)[kCorners], V last) {
  BOXLOSS_UNROLL
  for (int i = 1; i < kCorners; ++i) entries[i - 1] = entries[i];
  entries[kCorners - 1] = last;
}

template <class V>
struct Outline {
  V x[kCorners], y[kCorners];

  BOXLOSS_INLINE Point<V> step(int from, int to) const {
    return {x[to] - x[from], y[to] - y[from]};
  }
  BOXLOSS_INLINE Point<V> edge(int corner) const { return step(corner, next_corner(corner)); }

  BOXLOSS_INLINE V signed_area() const {
    const Point<V> a = step(0, 2), b = step(1, 3);
    return 0.5 * cross(a.x, b.y, a.y, b.x);
  }

  BOXLOSS_INLINE Extent<V> bounds() const {
    return {min(min(x[0], x[1]), min(x[2], x[3])), min(min(y[0], y[1]), min(y[2], y[3])),
            max(max(x[0], x[1]), max(x[2], x[3])), max(max(y[0], y[1]), max(y[2], y[3]))};
  }

  // Starts it from its next corner.
  BOXLOSS_INLINE void advance() {
    shift_in(x, x[0]);
    shift_in(y, y[0]);
  }

  BOXLOSS_INLINE void swap_where(typename V::Mask mask, int a, int b) {
    const Point<V> first{x[a], y[a]};
    x[a] = select(mask, x[b], x[a]);
    y[a] = select(mask, y[b], y[a]);
    x[b] = select(mask, first.x, x[b]);
    y[b] = select(mask, first.y, y[b]);
  }
};

// How far one edge lies above another, from the gaps at the two ends of a range in x.
template <class V>
struct Gap {
  V above;    // twice its mean over the covered part
  V covered;  // the share of the range where it is above; edges that coincide count half

  BOXLOSS_INLINE Gap(V first, V last) : above(max(first, 0) + max(last, 0)) {
    const V both = abs(first) + abs(last);
    covered = select(both > 0, above / both, 0.5);
  }
};

// An outline with what rounding took from each x. Where two edges nearly coincide, that decides
// where they cross.
template <class V>
struct FineOutline : Outline<V> {
  V x_rest[kCorners];

  BOXLOSS_INLINE V x_beyond(int corner, const FineOutline& other, int other_corner) const {
    const V leading = this->x[corner] - other.x[other_corner];
    return V::kWide ? leading : leading + (x_rest[corner] - other.x_rest[other_corner]);
  }

  // An edge's length in x. An upright one counts as leaning ever so slightly.
  BOXLOSS_INLINE V run(int corner) const {
    const V length = x_beyond(next_corner(corner), *this, corner);
    return select(abs(length) < 1e-30, 1e-30, length);
  }
};

// One outline, cut by another.
template <class V>
struct Cut {
  V area;              // that they share, with rounding noise
  V inner[kCorners];   // the share of each edge inside the other: exactly 0 or 1 if it is not cut
  V moment[kCorners];  // that times its middle's place on the edge

  BOXLOSS_INLINE Cut(FineOutline<V> own, const FineOutline<V>& other) : area(0), inner{}, moment{} {
    V per_run[kCorners];
    BOXLOSS_UNROLL
    for (int j = 0; j < kCorners; ++j) per_run[j] = 1 / other.run(j);
    BOXLOSS_KEEP_LOOP
    for (int i = 0; i < kCorners; ++i) {
      add_first_edge(own, other, per_run);
      own.advance();
      shift_in(own.x_rest, own.x_rest[0]);
    }
  }

  // The area's slope by a corner of `own`, from the two edges that meet there.
  BOXLOSS_INLINE Point<V> slope(const Outline<V>& own, int corner) const {
    const int before = (corner + kCorners - 1) % kCorners;
    const Point<V> in = own.edge(before), out = own.edge(corner);
    const V leaving = inner[corner] - moment[corner];
    return {fma(in.y, moment[before], out.y * leaving),
            -fma(in.x, moment[before], out.x * leaving)};
  }

 private:
  BOXLOSS_INLINE void add_first_edge(const FineOutline<V>& own, const FineOutline<V>& other,
                                     const V* per_run) {
    const V run = own.run(0), per_own_run = 1 / run;
    const V left = min(own.x[0], own.x[1]), right = max(own.x[0], own.x[1]);

    // For each corner of the other, the edge's point nearest in x, and the step from there.
    V place[kCorners], x[kCorners];
    Point<V> step[kCorners];
    BOXLOSS_UNROLL
    for (int j = 0; j < kCorners; ++j) {
      // Adding 1 rounds the places to a common grid, on which the sums below cancel exactly.
      place[j] = clamp(fma(other.x_beyond(j, own, 0), per_own_run, 1), 1, 2) - 1;
      x[j] = clamp(other.x[j], left, right);
      // Measured from the nearer end, a short step keeps all its bits.
      const auto late = place[j] > 0.5;
      const V dx = select(late, other.x_beyond(j, own, 1), other.x_beyond(j, own, 0));
      const V dy = other.y[j] - select(late, own.y[1], own.y[0]);
      const V along = clamp(dx * per_own_run, select(late, V(-1), 0), select(late, V(0), 1));
      step[j] = {select(along == 0, dx, 0), fma(-along, own.edge(0).y, dy)};
    }

    V twice_area = 0, share = 0, twice_moment = 0;
    BOXLOSS_UNROLL
    for (int j = 0; j < kCorners; ++j) {
      // How far the other's edge lies above, at the two ends of the range in x that both span.
      const int k = next_corner(j);
      const V first = fma(clamp(-step[j].x * per_run[j], 0, 1), other.edge(j).y, step[j].y);
      const V last = fma(clamp(step[k].x * per_run[j], 0, 1), -other.edge(j).y, step[k].y);
      const Gap<V> gap(first, last);
      twice_area = fma((x[k] - x[j]) * gap.covered, gap.above, twice_area);

      const V span = place[k] - place[j], length = span * gap.covered;
      const V lean = select(first == last, 0, times_sign(span - length, last - first));
      share = share + length;
      twice_moment = fma(length, place[j] + place[k] + lean, twice_moment);
    }
    area = fma(times_sign(twice_area, run), -0.5, area);
    shift_in(inner, -times_sign(share, run));
    shift_in(moment, select(share == 0, 0, -0.5 * times_sign(twice_moment, run)));
  }
};

}  // namespace boxloss::BOXLOSS_TARGET
