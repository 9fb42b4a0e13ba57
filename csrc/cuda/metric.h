// The metric of a pairwise or top_overlaps call. It is chosen at run time, the same in every
// thread, so that one kernel serves all metrics on one kind of box.
#pragma once

#include "cuda/rows.h"
#include "losses/list.h"
#include "losses/rules.h"

namespace boxloss::BOXLOSS_TARGET {

// On the host, GCC guards a bare shared array of boxes with a flag that the threads race for.
template <class Box, int kCount>
struct SharedBoxes {
  Box boxes[kCount];

  BOXLOSS_INLINE Box& operator[](int index) { return boxes[index]; }
};

template <class Geometry, class T>
class Metric {
 public:
  using Box = typename Geometry::template Box<Lanes<T>>;

  BOXLOSS_INLINE explicit Metric(const Formula& formula) : formula_(formula) {
    visit(Losses{}, formula.index,
          [&](auto metric) { zero_when_apart_ = decltype(metric)::kZeroWhenApart; });
  }

  BOXLOSS_INLINE Box read(const Input& input, int64_t row) const {
    Lanes<T> columns[Geometry::kColumns];
    read_row<T, Geometry::kColumns>(input, row, columns);
    return Geometry::read(columns, formula_.format);
  }

  BOXLOSS_INLINE bool skips_far_pairs() const { return zero_when_apart_; }

  BOXLOSS_INLINE bool surely_zero(const Box& a, const Box& b) const {
    if constexpr (std::is_same_v<Geometry, Rotated>) {
      return zero_when_apart_ && Rotated::far_apart(a, b);
    } else {
      return false;
    }
  }

  BOXLOSS_INLINE T operator()(const Box& a, const Box& b) const {
    T value = 0;
    visit(Losses{}, formula_.index, [&](auto metric) {
      using L = decltype(metric);
      if constexpr (L::kUse == Use::kPairwise && std::is_same_v<typename L::Geometry, Geometry>) {
        value = Evaluator<L, T>(formula_).similarity(a, b, formula_.format).real;
      }
    });
    return value;
  }

 private:
  const Formula& formula_;
  bool zero_when_apart_ = false;
};

}  // namespace boxloss::BOXLOSS_TARGET
