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

template <int kColumns>
struct Interleave;

// Two rounds of parting the even lanes from the odd ones.
template <>
struct Interleave<4> {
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
  static BOXLOSS_INLINE void to_columns(Real (&v)[4]) {
    BOXLOSS_UNROLL
    for (int round = 0; round < 2; ++round) {
      const Real a = v[0], b = v[1], c = v[2], d = v[3];
      v[0] = shuffle<Unzip<0>>(a, b), v[1] = shuffle<Unzip<0>>(c, d);
      v[2] = shuffle<Unzip<1>>(a, b), v[3] = shuffle<Unzip<1>>(c, d);
    }
  }

  template <class Real>
  static BOXLOSS_INLINE void to_rows(Real (&v)[4]) {
    BOXLOSS_UNROLL
    for (int round = 0; round < 2; ++round) {
      const Real a = v[0], b = v[1], c = v[2], d = v[3];
      v[0] = shuffle<Zip<0>>(a, c), v[1] = shuffle<Zip<1>>(a, c);
      v[2] = shuffle<Zip<0>>(b, d), v[3] = shuffle<Zip<1>>(b, d);
    }
  }
};

// Five shares no factor with the lane count, so a column's values all lie in different lanes.
// Blends bring them into one register, and one permutation puts them in order.
template <>
struct Interleave<5> {
  // Takes from b the lanes in which register kRegister of the rows holds column kColumn.
  template <int kRegister, int kColumn>
  struct Blend {
    static constexpr int source(int lane, int lanes) {
      return lane + lanes * ((kRegister * lanes + lane) % 5 == kColumn);
    }
  };

  template <int kColumn>
  struct Order {
    static constexpr int source(int row, int lanes) { return (5 * row + kColumn) % lanes; }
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
  static BOXLOSS_INLINE void to_columns(Real (&v)[5]) {
    const Real rows[5] = {v[0], v[1], v[2], v[3], v[4]};
    for_each([&](auto column) {
      Real mixed = rows[0];
      for_each([&](auto i) { mixed = shuffle<Blend<i, decltype(column){}>>(mixed, rows[i]); });
      v[column] = shuffle<Order<column>>(mixed, mixed);
    });
  }

  template <class Real>
  static BOXLOSS_INLINE void to_rows(Real (&v)[5]) {
    Real spread[5];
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
    if constexpr (kIndex < 4) for_each<kIndex + 1>(action);
  }
};

}  // namespace boxloss::BOXLOSS_TARGET
