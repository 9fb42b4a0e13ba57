// The k best overlaps of one box so far, kept in the output itself as a heap, worst on top.
#pragma once

#include <cstdint>
#include <limits>

#include "math/target.h"

namespace boxloss::BOXLOSS_TARGET {

template <class T, class Index = int64_t>
class Ranking {
 public:
  static constexpr Index kEmpty = std::numeric_limits<Index>::max();

  struct Entry {
    T value;
    Index index;
  };

  // Ties go to the lower index, and NaN comes last.
  static BOXLOSS_INLINE bool below(Entry a, Entry b) {
    const bool a_is_nan = a.value != a.value, b_is_nan = b.value != b.value;
    if (a_is_nan != b_is_nan) return a_is_nan;
    return a.value < b.value || (!(a.value > b.value) && a.index > b.index);
  }

  BOXLOSS_INLINE Ranking(T* values, Index* indices, int64_t k)
      : values_(values), indices_(indices), k_(k) {}

  // Fills the places with entries that rank below any real one, even a NaN.
  BOXLOSS_INLINE void clear() {
    for (int64_t place = 0; place < k_; ++place) put(place, {T(__builtin_nanf("")), kEmpty});
  }

  // A later index whose value is at most this cannot enter. NaN while anything may.
  BOXLOSS_INLINE T threshold() const { return values_[0]; }
  BOXLOSS_INLINE Entry worst() const { return at(0); }

  BOXLOSS_INLINE void offer(T value, Index index) {
    if (below(at(0), {value, index})) sink({value, index}, k_);
  }

  // Turns the heap into the result, best first.
  BOXLOSS_INLINE void sort() {
    for (int64_t size = k_ - 1; size > 0; --size) {
      const Entry last = at(size);
      put(size, at(0));
      sink(last, size);
    }
  }

 private:
  BOXLOSS_INLINE Entry at(int64_t place) const { return {values_[place], indices_[place]}; }
  BOXLOSS_INLINE void put(int64_t place, Entry entry) {
    values_[place] = entry.value;
    indices_[place] = entry.index;
  }

  // Replaces the top of a heap of `size` entries.
  BOXLOSS_INLINE void sink(Entry entry, int64_t size) {
    int64_t place = 0;
    for (int64_t child = 1; child < size; child = 2 * place + 1) {
      if (child + 1 < size && below(at(child + 1), at(child))) ++child;
      if (!below(at(child), entry)) break;
      put(place, at(child));
      place = child;
    }
    put(place, entry);
  }

  T* values_;
  Index* indices_;
  int64_t k_;
};

}  // namespace boxloss::BOXLOSS_TARGET
