// The smallest box around each point. A point descends the tree of the boxes' bounds, and is
// tested against a register of boxes at a time.
#include "backend.h"
#include "cpu/box_index.h"
#include "cpu/threads.h"

namespace boxloss::BOXLOSS_TARGET {
namespace {

constexpr int kMostAxes = 3;
constexpr int64_t kFewBoxes = 1024;  // so few that each task can afford an index of its own
constexpr int64_t kPointsPerIndex = 4096, kPointsPerTask = 64;

template <class T>
struct Smallest {
  T size = Lanes<T>::kInfinity;
  int64_t row = -1;
};

// Offers those of a register of boxes that hold the point; `bits` says which may.
template <class Kind, class T, class V = Lanes<T>>
__attribute__((flatten)) void offer_boxes(const V* fields, const uint32_t* rows, unsigned bits,
                                          const V* point, Format format, Smallest<T>& best) {
  const auto& box = *reinterpret_cast<const typename Kind::template Box<V>*>(fields);
  const V size = Kind::size(box);
  bits &= native::lane_bits((Kind::depth(box, point, format, V(0)) >= 0) & (size <= best.size));
  for_each_bit(bits, [&](int lane) {
    const bool tie = size.real[lane] == best.size && rows[lane] < uint64_t(best.row);
    if (size.real[lane] < best.size || tie) best = {size.real[lane], rows[lane]};
  });
}

template <class T>
struct KindRoutines {
  LeafReader<T> reader;
  decltype(&offer_boxes<Aligned, T>) offer;
};

// The boxes of one set, ready for its points.
template <class T>
class Locator {
  using V = Lanes<T>;

 public:
  Locator(const PointsCall& call, const KindRoutines<T>& kind, int64_t batch)
      : call_(call),
        kind_(kind),
        batch_(batch),
        rows_(call.box_rows),
        index_(kind.reader, call.box_rows) {
    const SetView boxes(call.boxes, batch * call.box_rows);
    for (int64_t row = 0; row < call.box_rows; ++row) rows_[row] = row;
    if (call.box_rows > 2 * kFan && call.point_rows > kPointsPerTask) {
      index_.order_by_cell(boxes, rows_.data(), call.box_rows, rows_.data());
    }
    index_.fill(boxes, rows_.data(), call.box_rows, [](auto bounds) { return bounds; });
  }

  // At most `count` points, from `begin` on.
  __attribute__((noinline)) void locate(int64_t begin, int64_t count) const {
    static constexpr uint32_t kInOrder[kFan] = {0, 1, 2,  3,  4,  5,  6,  7,
                                                8, 9, 10, 11, 12, 13, 14, 15};
    const int64_t end = lesser(begin + count, call_.point_rows);
    T columns[kMostAxes * kFan] = {};
    for (int64_t first = begin; first < end; first += kFan) {
      const int64_t row = batch_ * call_.point_rows + first;
      const int points = int(lesser<int64_t>(kFan, end - first));
      SetView(call_.points, row).gather(kInOrder, points, columns);
      for (int i = 0; i < points; ++i) {
        call_.indices[row + i] = box_around(columns[i], columns[kFan + i], columns[2 * kFan + i]);
      }
    }
  }

 private:
  int64_t box_around(T x, T y, T z) const {
    if (0 * x + 0 * y + 0 * z != 0) return -1;  // not finite
    const V point[kMostAxes] = {x, y, z};
    Smallest<T> best;
    index_.tree().visit_meeting(Bounds<V>::of_point(x, y), [&](int64_t leaf, unsigned near) {
      index_.for_each_register(leaf, near, [&](int64_t first, unsigned bits) {
        kind_.offer(index_.boxes_at(first), &rows_[first], bits, point, call_.format, best);
      });
    });
    return best.row;
  }

  const PointsCall& call_;
  const KindRoutines<T>& kind_;
  int64_t batch_;
  Buffer<uint32_t> rows_;  // by place
  BoxIndex<T> index_;
};

template <class T>
void locate_points(const PointsCall& call, Launch launch) {
  KindRoutines<T> routines{};
  visit(Kinds{}, call.kind, [&](auto kind) {
    using Kind = decltype(kind);
    static_assert(Kind::kAxes <= kMostAxes);
    routines = {LeafReader<T>::template of<Kind>(call.format), offer_boxes<Kind, T>};
  });
  Watch watch(launch);
  const int64_t threads = call.batches * call.point_rows > kPointsPerIndex ? launch.queue : 1;
  if (call.box_rows <= kFewBoxes) {
    const int64_t parts = divide_up(call.point_rows, kPointsPerIndex);
    return run_tasks(call.batches * parts, threads, watch, [&](int64_t task) {
      Locator<T>(call, routines, task / parts)
          .locate(task % parts * kPointsPerIndex, kPointsPerIndex);
    });
  }
  for (int64_t batch = 0; batch < call.batches; ++batch) {
    const Locator<T> locator(call, routines, batch);
    run_tasks(divide_up(call.point_rows, kPointsPerTask), threads, watch,
              [&](int64_t task) { locator.locate(task * kPointsPerTask, kPointsPerTask); });
  }
}

}  // namespace

void points_in_boxes(const PointsCall& call, Launch launch) {
  launch.wide ? locate_points<double>(call, launch) : locate_points<float>(call, launch);
}

int64_t points_scratch(const PointsCall&, Launch) { return 0; }

}  // namespace boxloss::BOXLOSS_TARGET
