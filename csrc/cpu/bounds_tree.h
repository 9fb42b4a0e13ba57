// The spatial index: the bounds of some items, of every 16 neighbours among them, of every 16 of
// those, and so on. It is right in any order, and quick where cpu/cell_order.h has made neighbours
// near one another.
#pragma once

#include "cpu/across_lanes.h"
#include "cpu/transpose.h"

namespace boxloss::BOXLOSS_TARGET {

constexpr int kFan = 16;

template <class T>
struct alignas(64) BoundsNode {
  using V = Lanes<T>;

  T low_x[kFan], low_y[kFan], high_x[kFan], high_y[kFan];

  // A register's worth of children, from `child` on.
  BOXLOSS_INLINE Bounds<V> get(int child) const {
    return {quads::load_lanes(low_x + child), quads::load_lanes(low_y + child),
            quads::load_lanes(high_x + child), quads::load_lanes(high_y + child)};
  }

  BOXLOSS_INLINE void set(int child, const Bounds<V>& bounds) {
    quads::store_lanes(low_x + child, bounds.low_x);
    quads::store_lanes(low_y + child, bounds.low_y);
    quads::store_lanes(high_x + child, bounds.high_x);
    quads::store_lanes(high_y + child, bounds.high_y);
  }

  // One child, in every lane.
  BOXLOSS_INLINE Bounds<V> spread(int child) const {
    return {low_x[child], low_y[child], high_x[child], high_y[child]};
  }

  // One child, from the first lane.
  BOXLOSS_INLINE void set_one(int child, const Bounds<V>& bounds) {
    low_x[child] = bounds.low_x.real[0];
    low_y[child] = bounds.low_y.real[0];
    high_x[child] = bounds.high_x.real[0];
    high_y[child] = bounds.high_y.real[0];
  }

  // A bit for each child that meets `query`.
  BOXLOSS_INLINE unsigned meeting(const Bounds<V>& query) const {
    unsigned bits = 0;
    BOXLOSS_UNROLL
    for (int child = 0; child < kFan; child += V::kCount) {
      bits |= native::lane_bits(get(child).meets(query)) << child;
    }
    return bits;
  }

  BOXLOSS_INLINE Bounds<V> around() const {
    Bounds<V> all = get(0);
    for (int child = V::kCount; child < kFan; child += V::kCount) all = all.joined(get(child));
    return around_lanes(all);
  }
};

// A view of nodes_for(count) nodes. Set every item, then call `finish`. No bound may be NaN.
template <class T>
class BoundsTree {
 public:
  using V = Lanes<T>;
  using Node = BoundsNode<T>;

  static int64_t nodes_for(int64_t count) {
    const int64_t leaves = divide_up<int64_t>(count, kFan);
    return leaves > 1 ? leaves + nodes_for(leaves) : 1;
  }

  BoundsTree(Node* nodes, int64_t count) : count_(count) {
    do {
      count = divide_up<int64_t>(count, kFan);
      levels_[depth_++] = nodes;
      nodes += count;
    } while (count > 1);
  }

  // A register's worth of items from `item` on, which is a multiple of the register's size.
  void set(int64_t item, const Bounds<V>& bounds) { leaf(item / kFan).set(item % kFan, bounds); }
  void set_one(int64_t item, const Bounds<V>& bounds) {
    leaf(item / kFan).set_one(item % kFan, bounds);
  }
  Node& leaf(int64_t index) const { return levels_[0][index]; }

  void finish() {
    int64_t count = count_;
    for (int level = 0; level < depth_; ++level) {
      const int64_t padded = greater<int64_t>(divide_up<int64_t>(count, kFan), 1) * kFan;
      for (int64_t child = level ? 0 : count; child < padded; ++child) {
        const auto bounds =
            child < count ? levels_[level - 1][child].around() : Bounds<V>::nowhere();
        levels_[level][child / kFan].set_one(child % kFan, bounds);
      }
      count = padded / kFan;
    }
  }

  // Calls visit(first, bits) in rising order, where item first + i meets `query` if bit i is set.
  // `query` is the same in every lane.
  template <class Visit>
  void visit_meeting(const Bounds<V>& query, Visit&& visit) const {
    visit_meeting(query, visit, depth_ - 1, 0);
  }

  // Calls visit(item), near items before far ones, for all within the squared distance reach(),
  // which may shrink on the way, or be NaN while there is no limit.
  template <class Visit, class Reach>
  void visit_nearest(T x, T y, Visit&& visit, Reach&& reach) const {
    visit_nearest(x, y, visit, reach, depth_ - 1, 0);
  }

 private:
  template <class Visit>
  void visit_meeting(const Bounds<V>& query, Visit& visit, int level, int64_t node) const {
    const unsigned bits = levels_[level][node].meeting(query);
    if (level == 0) {
      if (bits) visit(node * kFan, bits);
      return;
    }
    for_each_bit(bits, [&](int i) { visit_meeting(query, visit, level - 1, node * kFan + i); });
  }

  template <class Visit, class Reach>
  void visit_nearest(T x, T y, Visit& visit, Reach& reach, int level, int64_t node) const {
    constexpr int kRegisters = kFan / V::kCount;
    V nearness[kRegisters];
    for (int i = 0; i < kRegisters; ++i) {
      nearness[i] = -levels_[level][node].get(i * V::kCount).squared_distance(x, y);
    }
    while (true) {
      V best = nearness[0];
      for (int i = 1; i < kRegisters; ++i) best = max(best, nearness[i]);
      best = greatest_lane(best);
      if (best.real[0] == -V::kInfinity || -best.real[0] > reach()) return;
      unsigned bits = 0;
      for (int i = 0; i < kRegisters; ++i) {
        bits |= native::lane_bits(nearness[i] == best) << i * V::kCount;
        nearness[i] = select(nearness[i] == best, -V::kInfinity, nearness[i]);
      }
      for_each_bit(bits, [&](int i) {
        level ? visit_nearest(x, y, visit, reach, level - 1, node * kFan + i)
              : visit(node * kFan + i);
      });
    }
  }

  int64_t count_;
  int depth_ = 0;
  Node* levels_[16];  // the leaves first
};

}  // namespace boxloss::BOXLOSS_TARGET
