// Moves a register's worth of contiguous rows to one register per column and back, with whole
// registers as the only loads and stores.
#pragma once

#include <utility>

#include "math/lanes.h"

namespace boxloss::BOXLOSS_TARGET {

template <class Real>
constexpr int kLanesOf = sizeof(Real) / sizeof(Real{}[0]);

// Lane i is lane Pattern::source(i) of a and b laid end to end.
template <class Pattern, class Real, int... kLane>
BOXLOSS_INLINE Real shuffle(Real a, Real b, std::integer_sequence<int, kLane...>) {
#ifdef __clang__
  return __builtin_shufflevector(a, b, Pattern::source(kLane, sizeof...(kLane))...);
#else
  return __builtin_shuffle(a, b, decltype(a < b){Pattern::source(kLane, sizeof...(kLane))...});
#endif
}

template <class Pattern, class Real>
BOXLOSS_INLINE Real shuffle(Real a, Real b) {
  return shuffle<Pattern>(a, b, std::make_integer_sequence<int, kLanesOf<Real>>{});
}

// For an odd number of columns, or a power of two.
template <int kColumns, bool kOdd = kColumns % 2>
struct Interleave;

// Rounds of parting the even lanes from the odd ones.
template <int kColumns>
struct Interleave<kColumns, false> {
  static constexpr int kPairs = kColumns / 2;

  template <int kFirst>
  struct Unzip {
    static constexpr int source(int lane, int) { return 2 * lane + kFirst; }
  };

  template <int kHalf>
  struct Zip {
    static constexpr int source(int lane, int lanes) {
      return lane % 2 * lanes + (kHalf * lanes + lane) / 2;
    }
  };

  template <class Real>
  static BOXLOSS_INLINE void to_columns(Real (&v)[kColumns]) {
    in_rounds(v, [](const Real* from, int i, Real* to) {
      to[i] = shuffle<Unzip<0>>(from[2 * i], from[2 * i + 1]);
      to[kPairs + i] = shuffle<Unzip<1>>(from[2 * i], from[2 * i + 1]);
    });
  }

  template <class Real>
  static BOXLOSS_INLINE void to_rows(Real (&v)[kColumns]) {
    in_rounds(v, [](const Real* from, int i, Real* to) {
      to[2 * i] = shuffle<Zip<0>>(from[i], from[kPairs + i]);
      to[2 * i + 1] = shuffle<Zip<1>>(from[i], from[kPairs + i]);
    });
  }

 private:
  template <class Real, class Step>
  static BOXLOSS_INLINE void in_rounds(Real (&v)[kColumns], Step step) {
    BOXLOSS_UNROLL
    for (int width = 1; width < kColumns; width *= 2) {
      Real before[kColumns];
      BOXLOSS_UNROLL
      for (int i = 0; i < kColumns; ++i) before[i] = v[i];
      BOXLOSS_UNROLL
      for (int i = 0; i < kPairs; ++i) step(before, i, v);
    }
  }
};

// An odd number shares no factor with the lane count, so a column's values all lie in different
// lanes. Blends bring them into one register, and one permutation puts them in order.
template <int kColumns>
struct Interleave<kColumns, true> {
  // Takes from b the lanes in which register kRegister of the rows holds column kColumn.
  template <int kRegister, int kColumn>
  struct Blend {
    static constexpr int source(int lane, int lanes) {
      return lane + lanes * ((kRegister * lanes + lane) % kColumns == kColumn);
    }
  };

  template <int kColumn>
  struct Order {
    static constexpr int source(int row, int lanes) { return (kColumns * row + kColumn) % lanes; }
  };

  template <int kColumn>
  struct Spread {
    static constexpr int source(int lane, int lanes) {
      int row = 0;
      while (Order<kColumn>::source(row, lanes) != lane) ++row;
      return row;
    }
  };

  template <class Real>
  static BOXLOSS_INLINE void to_columns(Real (&v)[kColumns]) {
    Real rows[kColumns];
    for_each([&](auto i) { rows[i] = v[i]; });
    for_each([&](auto column) {
      Real mixed = rows[0];
      for_each([&](auto i) { mixed = shuffle<Blend<i, decltype(column){}>>(mixed, rows[i]); });
      v[column] = shuffle<Order<column>>(mixed, mixed);
    });
  }

  template <class Real>
  static BOXLOSS_INLINE void to_rows(Real (&v)[kColumns]) {
    Real spread[kColumns];
    for_each([&](auto column) { spread[column] = shuffle<Spread<column>>(v[column], v[column]); });
    for_each([&](auto i) {
      v[i] = spread[0];
      for_each(
          [&](auto column) { v[i] = shuffle<Blend<decltype(i){}, column>>(v[i], spread[column]); });
    });
  }

 private:
  template <int kIndex = 0, class Action>
  static BOXLOSS_INLINE void for_each(Action action) {
    action(std::integral_constant<int, kIndex>{});
    if constexpr (kIndex + 1 < kColumns) for_each<kIndex + 1>(action);
  }
};

}  // namespace boxloss::BOXLOSS_TARGET
