// The smallest box around each point. The first kernel cuts the bounds of every 32 boxes into 32
// strips along each axis, and notes which boxes reach into each strip. In the second a point looks
// up its two strips, and is tested only against the boxes that are in both. Neither the points nor
// the boxes need be in any order.
#include "backend.h"
#include "cuda/metric.h"
#include "cuda/search/warp.h"
#include "reach.h"

namespace boxloss::BOXLOSS_TARGET {

// Never falls as `at` rises, so a point's strip is among those of any interval around it.
template <class V>
BOXLOSS_INLINE int strip_of(V at, V low, V strips_per_length) {
  return int(clamp((at - low) * strips_per_length, 0, kWarp - 1).real);
}

template <class Kind, class T>
struct BoxGroup {
  using V = Lanes<T>;

  Bounds<V> bounds;
  V strips_per_x, strips_per_y;
  unsigned in_column[kWarp], in_row[kWarp];  // a bit for each box
  typename Kind::template Box<V> boxes[kWarp];
};

// Lane i gets a bit for each lane whose strips, from `first` to `last`, include strip i.
BOXLOSS_INLINE unsigned boxes_in_strip(int first, int last) {
  unsigned own = 0;
  BOXLOSS_KEEP_LOOP
  for (int strip = 0; strip < kWarp; ++strip) {
    const unsigned boxes = __ballot_sync(~0u, first <= strip && strip <= last);
    if (strip == int(lane())) own = boxes;
  }
  return own;
}

template <class Kind, class T>
__global__ void __launch_bounds__(kThreads, resident_blocks<T>(2))
    group_kernel(const __grid_constant__ PointsCall call) {
  using V = Lanes<T>;
  const int64_t groups = divide_up<int64_t>(call.box_rows, kWarp);
  for (int64_t task = warp_index(); task < call.batches * groups; task += warp_count()) {
    auto& group = static_cast<BoxGroup<Kind, T>*>(call.scratch)[task];
    const int64_t batch = task / groups, row = (task - batch * groups) * kWarp + lane();
    Bounds<V> own = Bounds<V>::nowhere();
    if (row < call.box_rows) {
      const auto box = read_box<Kind, T>(call.boxes, batch * call.box_rows + row, call.format);
      group.boxes[lane()] = box;
      own = sound_bounds<Kind>(box, call.format);
    }
    const Bounds<V> all = around_warp(own);
    const V per_x = kWarp / max(all.high_x - all.low_x, kMinSide);
    const V per_y = kWarp / max(all.high_y - all.low_y, kMinSide);
    const auto in_strips = [&](V low, V high, V origin, V per_length) {
      const int last = is_somewhere(own) ? strip_of(high, origin, per_length) : -1;
      return boxes_in_strip(strip_of(low, origin, per_length), last);
    };
    group.in_column[lane()] = in_strips(own.low_x, own.high_x, all.low_x, per_x);
    group.in_row[lane()] = in_strips(own.low_y, own.high_y, all.low_y, per_y);
    if (lane() == 0) group.bounds = all, group.strips_per_x = per_x, group.strips_per_y = per_y;
  }
}

template <class Kind, class T>
__global__ void __launch_bounds__(kThreads, resident_blocks<T>(2))
    locate_kernel(const __grid_constant__ PointsCall call) {
  using V = Lanes<T>;
  const int groups = int(divide_up<int64_t>(call.box_rows, kWarp));
  for (auto rows = WarpRows::first_of(call.batches * call.point_rows); rows.has_row();
       rows.advance()) {
    V point[Kind::kAxes];
    read_row<T, Kind::kAxes>(call.points, rows.row(), point);
    const V x = point[0], y = point[1];
    const bool finite = 0 * x + 0 * y + 0 * point[Kind::kAxes - 1] == 0;
    const auto* group =
        static_cast<const BoxGroup<Kind, T>*>(call.scratch) + rows.row() / call.point_rows * groups;
    V least = 0;
    int found = -1;
    BOXLOSS_KEEP_LOOP
    for (int i = 0; finite && i < groups; ++i, ++group) {
      const Bounds<V> bounds = group->bounds;
      if (!bounds.meets(Bounds<V>::of_point(x, y))) continue;
      unsigned near = group->in_column[strip_of(x, bounds.low_x, group->strips_per_x)] &
                      group->in_row[strip_of(y, bounds.low_y, group->strips_per_y)];
      for (; near; near &= near - 1) {
        const int member = __ffs(near) - 1;
        const auto box = group->boxes[member];
        const V size = Kind::size(box);
        if ((found < 0 || size < least) && Kind::depth(box, point, call.format, V(0)) >= 0) {
          least = size, found = i * kWarp + member;
        }
      }
    }
    call.indices[rows.row()] = found;
  }
}

static int64_t group_count(const PointsCall& call) {
  return call.batches * divide_up<int64_t>(call.box_rows, kWarp);
}

int64_t points_scratch(const PointsCall& call, Launch on) {
  int64_t bytes = 0;
  visit(Kinds{}, call.kind, [&](auto kind) {
    using Kind = decltype(kind);
    bytes = on.wide ? sizeof(BoxGroup<Kind, double>) : sizeof(BoxGroup<Kind, float>);
  });
  return group_count(call) * bytes;
}

void points_in_boxes(const PointsCall& call, Launch on) {
  visit(Kinds{}, call.kind, [&](auto kind) {
    using Kind = decltype(kind);
    launch(on.wide ? group_kernel<Kind, double> : group_kernel<Kind, float>,
           blocks_for_rows(group_count(call) * kWarp), on.queue, call);
    launch(on.wide ? locate_kernel<Kind, double> : locate_kernel<Kind, float>,
           blocks_for_rows(call.batches * call.point_rows), on.queue, call);
  });
}

}  // namespace boxloss::BOXLOSS_TARGET
