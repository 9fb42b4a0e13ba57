// The few best overlaps of every box of a tile, kept in order, a register of boxes at a time.
#pragma once

#include "cpu/sweep.h"

namespace boxloss::BOXLOSS_TARGET {

constexpr int kMostLanePlaces = 16;

template <class T>
class LaneRanking {
 public:
  using V = Lanes<T>;

  LaneRanking(int k, int rows) : k_(k), entry_count_(divide_up(rows, V::kCount)) {
    for (int entry = 0; entry < entry_count_; ++entry) {
      for (int place = 0; place < k; ++place)
        entries_[entry][place] = {-V::kInfinity, V::of_bits(~typename V::Bits{})};
    }
  }

  // Near rows must come in rising order, so that ties go to the lower. They count from `origin`.
  __attribute__((noinline)) void offer(const Overlaps<T>& overlaps, int64_t origin) {
    for (int row = 0; row < overlaps.tile_count; row += V::kCount) {
      Entry* places = entries_[row / V::kCount];
      for (int near = 0; near < overlaps.near_count; ++near) {
        const V given = overlaps.get(near, row), value = select(given == given, given, kForNaN);
        if (k_ > 1 && !any(value > places[k_ - 1].value)) continue;
        const auto index = typename V::Word(overlaps.near_rows[near] - origin);
        Entry carried{value, V::of_bits(typename V::Bits{} + index)};
        for (int place = 0; place < k_; ++place) {
          const Entry held = places[place];
          const auto enters = value > held.value;
          places[place] = chosen(enters, carried, held);
          carried = chosen(enters, held, carried);
        }
      }
    }
  }

  // Call this once all has been offered.
  void finish() {
    for (int entry = 0; entry < entry_count_; ++entry) {
      for (int place = 0; place < k_; ++place) {
        V& value = entries_[entry][place].value;
        value = select(value == kForNaN, V::kNaN, value);
      }
    }
  }

  BOXLOSS_INLINE T value(unsigned row, int place) const {
    return entries_[row / V::kCount][place].value.real[row % V::kCount];
  }

  // -1 for a place that is empty.
  BOXLOSS_INLINE int64_t index(unsigned row, int place) const {
    const T bits = entries_[row / V::kCount][place].index.real[row % V::kCount];
    return bit_cast<std::make_signed_t<typename V::Word>>(bits);
  }

 private:
  static constexpr T kForNaN = std::numeric_limits<T>::lowest();  // so it beats only an empty place

  struct Entry {
    V value, index;  // the index is an integer's bits
  };

  static BOXLOSS_INLINE Entry chosen(typename V::Mask mask, const Entry& a, const Entry& b) {
    return {select(mask, a.value, b.value), select(mask, a.index, b.index)};
  }

  Entry entries_[kTileRows / V::kCount][kMostLanePlaces];
  const int k_, entry_count_;
};

}  // namespace boxloss::BOXLOSS_TARGET
