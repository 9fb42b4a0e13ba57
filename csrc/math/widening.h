// From float32 lanes to float64 lanes, for the rare pairs that need them.
#pragma once

#include "math/lanes.h"

namespace boxloss::BOXLOSS_TARGET {

template <class T, int kCount>
struct Numbers {
  T at[kCount];
};

// As many lanes as fit, from `first` on.
template <class V>
BOXLOSS_INLINE Lanes<double> widened(V narrow, int first) {
  using Wide = Lanes<double>;
  const auto from = bit_cast<Numbers<float, V::kCount>>(narrow);
  Numbers<double, Wide::kCount> to;
  for (int lane = 0; lane < Wide::kCount; ++lane) to.at[lane] = from.at[first + lane];
  return bit_cast<Wide>(to);
}

}  // namespace boxloss::BOXLOSS_TARGET
