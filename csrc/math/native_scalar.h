// One lane: the machine types and operations of a CUDA thread.
#pragma once

#include <cmath>
#include <cstdint>
#include <type_traits>

#include "math/target.h"

namespace boxloss::BOXLOSS_TARGET::native {

constexpr bool kHasFma = true;

template <class T>
struct Types {
  using Real = T;
  using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
};

BOXLOSS_INLINE float fma(float a, float b, float c) { return ::fmaf(a, b, c); }
BOXLOSS_INLINE double fma(double a, double b, double c) { return ::fma(a, b, c); }
BOXLOSS_INLINE float sqrt(float a) { return ::sqrtf(a); }
BOXLOSS_INLINE double sqrt(double a) { return ::sqrt(a); }
BOXLOSS_INLINE float min(float a, float b) { return ::fminf(a, b); }
BOXLOSS_INLINE double min(double a, double b) { return ::fmin(a, b); }
BOXLOSS_INLINE float max(float a, float b) { return ::fmaxf(a, b); }
BOXLOSS_INLINE double max(double a, double b) { return ::fmax(a, b); }
BOXLOSS_INLINE float abs(float a) { return ::fabsf(a); }
BOXLOSS_INLINE double abs(double a) { return ::fabs(a); }
BOXLOSS_INLINE double round_to_float(double a) { return float(a); }
BOXLOSS_INLINE unsigned lane_bits(bool mask) { return mask; }

template <class T>
BOXLOSS_INLINE T select(bool mask, T a, T b) {
  return mask ? a : b;
}

}  // namespace boxloss::BOXLOSS_TARGET::native
