// How a sum of losses and its gradients are divided, and how the incoming gradient is applied.
#pragma once

#include "math/lanes.h"
#include "math/storage.h"

namespace boxloss::BOXLOSS_TARGET {

// `count` is the number of pairs that count. A negative divisor is an error, so it becomes NaN.
template <class T>
BOXLOSS_INLINE T divisor_value(const Divisor& divisor, int64_t count) {
  if (divisor.source == Divisor::kCount) return T(count);
  const T value = divisor.source == Divisor::kNumber
                      ? T(divisor.number)
                      : read_element<T>(divisor.data, divisor.dtype, 0);
  return value < 0 ? Lanes<T>::kNaN : value;
}

// What is left to multiply the gradients by, once the count is known.
template <class T>
BOXLOSS_INLINE T correction_for(const PairCall& call, int64_t count) {
  return call.divisor.source == Divisor::kCount && count ? T(call.rows) / T(count) : 1;
}

// Zeros stay, even when GradScaler's scale has overflowed.
template <class V>
BOXLOSS_INLINE V rescaled(V kept, V correction, V incoming) {
  const V corrected = kept * correction;
  return select(corrected == 0, 0, corrected * incoming);
}

}  // namespace boxloss::BOXLOSS_TARGET
