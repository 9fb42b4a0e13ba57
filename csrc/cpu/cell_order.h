// Orders boxes so that neighbours are near one another and alike in size: by class of size, then
// by cell along a Z-shaped curve. The order decides how fast a search is, never what it finds.
#pragma once

#include "cpu/bounds_tree.h"
#include "cpu/counting_sort.h"

namespace boxloss::BOXLOSS_TARGET {

// A grid fitted to a sample of the boxes, so that a few stray ones do not stretch it.
template <class T>
class CellGrid {
 public:
  using V = Lanes<T>;
  using Node = BoundsNode<T>;

  // read(first, node) gives the bounds of the 16 items from `first` on, a multiple of 16. Those
  // past `count` are nowhere.
  template <class Read>
  CellGrid(int64_t count, Read&& read) {
    const int64_t nodes = divide_up<int64_t>(count, kFan);
    const int samples = int(lesser<int64_t>(nodes, kSamples));
    Sample x, y, side, spread;
    for (int sample = 0; sample < samples; ++sample) {
      Node node;
      read(sample * nodes / samples * kFan, node);
      const Bounds<V> all = node.around();
      spread.add(half_perimeter(all).real[0]);
      for (int child = sample % kChildStep; child < kFan; child += kChildStep) {
        const Bounds<V> one = node.spread(child);
        if (!side.add(half_perimeter(one).real[0])) continue;
        x.add(centre_x(one).real[0]);
        y.add(centre_y(one).real[0]);
      }
    }
    while (bits_ < kMostBits && count >> 2 * bits_ > kPerCell) ++bits_;
    left_ = x.at(kStray);
    top_ = y.at(kStray);
    const T width = x.at(1 - kStray) - left_, height = y.at(1 - kStray) - top_;
    cells_per_length_ = (1 << bits_) / greater(greater(width, height), T(1e-30));
    usual_side_ = greater(side.at(0.5), 1 / cells_per_length_);
    scattered_ = spread.at(0.5) > 2 * usual_side_ + (width + height) / 4;
  }

  // Whether sorting would bring neighbours much nearer. A grid of anchors is in order already.
  bool scattered() const { return scattered_; }

  // Writes the item that belongs in each place.
  template <class Read>
  void sort(uint32_t count, Read&& read, uint32_t* order) const {
    const Buffer<uint32_t> keys(int64_t{count} + kFan);
    for (int64_t first = 0; first < count; first += kFan) {
      Node node;
      read(first, node);
      for (int child = 0; child < kFan; child += V::kCount) {
        const auto key = key_of(node.get(child));
        for (int lane = 0; lane < V::kCount; ++lane) keys[first + child + lane] = key[lane];
      }
    }
    counting_sort(
        count, (kClasses << 2 * bits_) + 1, [&](uint32_t item) { return keys[item]; },
        [&](uint32_t item, uint32_t place) { order[place] = item; });
  }

 private:
  static constexpr int kSamples = 16, kChildStep = 4, kPerCell = 32, kMostBits = 9, kClasses = 4;
  static constexpr double kStray = 0.03;

  // A few finite numbers, kept in order.
  class Sample {
   public:
    bool add(T value) {
      if (value - value != 0) return false;
      int place = count_++;
      for (; place && values_[place - 1] > value; --place) values_[place] = values_[place - 1];
      values_[place] = value;
      return true;
    }
    T at(double share) const { return count_ ? values_[int(share * count_)] : 0; }

   private:
    T values_[kSamples * kFan / kChildStep];
    int count_ = 0;
  };

  static V centre_x(const Bounds<V>& b) { return 0.5 * b.low_x + 0.5 * b.high_x; }
  static V centre_y(const Bounds<V>& b) { return 0.5 * b.low_y + 0.5 * b.high_y; }
  static V half_perimeter(const Bounds<V>& b) {
    return (b.high_x - b.low_x) + (b.high_y - b.low_y);
  }

  // The nearest integer to a small number that is not negative.
  static auto whole(V number) {
    constexpr double kShift = uint64_t{1} << V::kMantissaBits;
    return (number + kShift).bits() & 0xffff;
  }

  // The cell's number along one axis, with a zero between every two bits.
  auto spaced_cell(V offset) const {
    const V cell = offset * cells_per_length_ - 0.5;
    auto bits = whole(select(cell > 0, min(cell, (1 << bits_) - 1), 0));
    bits = (bits | bits << 8) & 0x00ff00ff;
    bits = (bits | bits << 4) & 0x0f0f0f0f;
    bits = (bits | bits << 2) & 0x33333333;
    return (bits | bits << 1) & 0x55555555;
  }

  // Boxes that are nowhere come last.
  auto key_of(const Bounds<V>& box) const {
    const V side = half_perimeter(box);
    V size_class = 0, limit = usual_side_;
    for (int i = 1; i < kClasses; ++i) {
      limit = 2.5 * limit;
      size_class = select(side > limit, i, size_class);
    }
    const auto cell = spaced_cell(centre_x(box) - left_) | spaced_cell(centre_y(box) - top_) << 1;
    return side >= 0 ? whole(size_class) << 2 * bits_ | cell : whole(kClasses) << 2 * bits_;
  }

  int bits_ = 0;  // of a cell's number along one axis
  T left_, top_, cells_per_length_, usual_side_;
  bool scattered_;
};

}  // namespace boxloss::BOXLOSS_TARGET
