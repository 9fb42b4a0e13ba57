// Lanes<T> is the number that formulas are written in: a SIMD register on the CPU, one value in
// a CUDA thread. Literals convert to it, so `0.5 * x` never widens a float to a double.
//
// The compiler may not fuse multiplies and adds on its own. Equal products then cancel exactly,
// and a formula gives the same bits in every kernel that inlines it.
#pragma once

#include <limits>

#ifdef BOXLOSS_ONE_LANE
#include "math/native_scalar.h"
#else
#include "math/native_simd.h"
#endif

namespace boxloss::BOXLOSS_TARGET {

template <class T>
struct Lanes {
  using Scalar = T;
  using Real = typename native::Types<T>::Real;
  using Bits = typename native::Types<T>::Bits;
  using Word = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
  using Mask = decltype(Real{} < Real{});

  static constexpr int kCount = sizeof(Real) / sizeof(T);
  static constexpr bool kWide = sizeof(T) == 8;
  static constexpr int kMantissaBits = std::numeric_limits<T>::digits - 1;
  static constexpr T kInfinity = std::numeric_limits<T>::infinity();
  static constexpr T kNaN = std::numeric_limits<T>::quiet_NaN();

  Real real;

  Lanes() = default;
  template <class Number, class = std::enable_if_t<std::is_arithmetic_v<Number>>>
  BOXLOSS_INLINE Lanes(Number number) : real(T(number) - Real{}) {}

  static BOXLOSS_INLINE Lanes of(Real real) {
    Lanes lanes;
    lanes.real = real;
    return lanes;
  }
  static BOXLOSS_INLINE Lanes of_bits(Bits bits) { return of(bit_cast<Real>(bits)); }
  BOXLOSS_INLINE Bits bits() const { return bit_cast<Bits>(real); }

  friend BOXLOSS_INLINE Lanes operator-(Lanes a) { return of(-a.real); }
  friend BOXLOSS_INLINE Lanes operator+(Lanes a, Lanes b) { return of(a.real + b.real); }
  friend BOXLOSS_INLINE Lanes operator-(Lanes a, Lanes b) { return of(a.real - b.real); }
  friend BOXLOSS_INLINE Lanes operator*(Lanes a, Lanes b) { return of(a.real * b.real); }
  friend BOXLOSS_INLINE Lanes operator/(Lanes a, Lanes b) { return of(a.real / b.real); }
  friend BOXLOSS_INLINE Mask operator<(Lanes a, Lanes b) { return a.real < b.real; }
  friend BOXLOSS_INLINE Mask operator<=(Lanes a, Lanes b) { return a.real <= b.real; }
  friend BOXLOSS_INLINE Mask operator>(Lanes a, Lanes b) { return a.real > b.real; }
  friend BOXLOSS_INLINE Mask operator>=(Lanes a, Lanes b) { return a.real >= b.real; }
  friend BOXLOSS_INLINE Mask operator==(Lanes a, Lanes b) { return a.real == b.real; }
  friend BOXLOSS_INLINE Mask operator!=(Lanes a, Lanes b) { return a.real != b.real; }

  friend BOXLOSS_INLINE Lanes select(Mask mask, Lanes a, Lanes b) {
    return of(native::select(mask, a.real, b.real));
  }
  friend BOXLOSS_INLINE Lanes abs(Lanes a) { return of(native::abs(a.real)); }
  friend BOXLOSS_INLINE Lanes sqrt(Lanes a) { return of(native::sqrt(a.real)); }
  friend BOXLOSS_INLINE Lanes square(Lanes a) { return a * a; }

  // Which argument these return for a NaN differs between targets.
  friend BOXLOSS_INLINE Lanes min(Lanes a, Lanes b) { return of(native::min(a.real, b.real)); }
  friend BOXLOSS_INLINE Lanes max(Lanes a, Lanes b) { return of(native::max(a.real, b.real)); }
  friend BOXLOSS_INLINE Lanes clamp(Lanes a, Lanes low, Lanes high) {
    return min(max(a, low), high);
  }

  // a, negated where `sign` is negative.
  friend BOXLOSS_INLINE Lanes times_sign(Lanes a, Lanes sign) {
    return of_bits(a.bits() ^ (sign.bits() & ~(~Word{0} >> 1)));
  }

  // 1 above zero, 0 below, and a half on it: the slope of max(a, 0) as PyTorch takes it.
  friend BOXLOSS_INLINE Lanes step(Lanes a) {
    return select(a > 0, Lanes(0.5), 0) + select(a >= 0, Lanes(0.5), 0);
  }

  // a * b + c, in one instruction where there is one.
  friend BOXLOSS_INLINE Lanes fma(Lanes a, Lanes b, Lanes c) {
    return of(native::fma(a.real, b.real, c.real));
  }

  // a * b + c without rounding the product, for a `c` that cancels most of it.
  friend BOXLOSS_INLINE Lanes exact_fma(Lanes a, Lanes b, Lanes c) {
    if constexpr (native::kHasFma) {
      return fma(a, b, c);
    } else {
      // Dekker's product: halves of the mantissas multiply exactly.
      constexpr Word kHigh = ~Word{0} << (kMantissaBits / 2 + 1);
      const Lanes a_high = of_bits(a.bits() & kHigh), a_low = a - a_high;
      const Lanes b_high = of_bits(b.bits() & kHigh), b_low = b - b_high;
      const Lanes product = a * b;
      const Lanes error =
          (a_high * b_high - product) + a_high * b_low + a_low * b_high + a_low * b_low;
      return (product + c) + error;
    }
  }

  // a * b - c * d, accurate however closely the products agree (Kahan).
  friend BOXLOSS_INLINE Lanes cross(Lanes a, Lanes b, Lanes c, Lanes d) {
    const Lanes product = c * d;
    return exact_fma(a, b, -product) - exact_fma(c, d, -product);
  }

  // What rounding took from a - b (Knuth).
  friend BOXLOSS_INLINE Lanes subtraction_error(Lanes a, Lanes b) {
    const Lanes difference = a - b, b_taken = a - difference;
    return (a - (difference + b_taken)) + (b_taken - b);
  }
};

template <class Mask>
BOXLOSS_INLINE bool any(Mask mask) {
  return native::lane_bits(mask) != 0;
}

}  // namespace boxloss::BOXLOSS_TARGET
