// A power with a fixed exponent from 0 up. Whole and half exponents take only multiplications and
// a square root, so they give the same bits on every backend.
#pragma once

#include "math/elementary.h"

namespace boxloss::BOXLOSS_TARGET {

template <class T>
class Power {
 public:
  using V = Lanes<T>;

  Power() = default;
  explicit Power(double exponent) : whole_(unsigned(exponent)), rest_(T(exponent - whole_)) {}

  BOXLOSS_INLINE V operator()(V base) const {
    V result = 1;
    if (rest_ == T(0.5)) {
      result = sqrt(base);
    } else if (rest_ != 0) {
      constexpr T kLeastNormal = std::numeric_limits<T>::min();
      const V logarithm_of_base = logarithm(base, base - 1).value;
      result = select(base >= kLeastNormal, exponential(rest_ * logarithm_of_base).value, 0);
    }
    for (unsigned bits = whole_; bits; bits >>= 1) {
      if (bits & 1) result = result * base;
      if (bits > 1) base = square(base);
    }
    return result;
  }

 private:
  unsigned whole_;
  T rest_;
};

}  // namespace boxloss::BOXLOSS_TARGET
