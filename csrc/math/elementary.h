// The transcendental functions that the formulas need: a range reduction, then a Taylor series
// that is long enough for the type. tests/native/ measures each against libm, in ulps.
#pragma once

#include "math/lanes.h"

namespace boxloss::BOXLOSS_TARGET {

constexpr double kPi = 3.14159265358979323846;
constexpr double kLn2 = 0.69314718055994530942;

namespace series {

constexpr double factorial(int n) { return n < 2 ? 1 : n * factorial(n - 1); }
constexpr double alternating(int n) { return n % 2 ? -1 : 1; }

// The coefficients after each function's leading terms.
constexpr double exp(int n) { return 1 / factorial(n + 2); }
constexpr double sin(int n) { return -alternating(n) / factorial(2 * n + 3); }
constexpr double cos(int n) { return -alternating(n) / factorial(2 * n + 2); }
constexpr double atanh(int n) { return 1.0 / (2 * n + 3); }
constexpr double atan(int n) { return -alternating(n) / (2 * n + 3); }

template <double (*coefficient)(int), int kTerms, int kFirst = 0, class V>
BOXLOSS_INLINE V sum(V x) {
  constexpr double kCoefficient = coefficient(kFirst);
  if constexpr (kFirst + 1 == kTerms) {
    return kCoefficient;
  } else {
    return fma(sum<coefficient, kTerms, kFirst + 1>(x), x, kCoefficient);
  }
}

}  // namespace series

// Added to a smaller number, this leaves the nearest integer in the mantissa's lowest bits.
template <class V>
constexpr double kRounder = 3.0 * (uint64_t{1} << (V::kMantissaBits - 1));

// Both for |radians| <= pi / 4.
template <class V>
BOXLOSS_INLINE V small_sin(V radians) {
  const V squared = square(radians);
  return fma(radians * squared, series::sum<series::sin, (V::kWide ? 8 : 4)>(squared), radians);
}

template <class V>
BOXLOSS_INLINE V small_cos(V radians) {
  const V squared = square(radians);
  return fma(squared, series::sum<series::cos, (V::kWide ? 8 : 4)>(squared), 1);
}

template <class V>
struct Exponential {
  V value, minus_one;
};

// exp(x) and exp(x) - 1, for x up to 88. What would be a denormal is 0.
template <class V>
BOXLOSS_INLINE Exponential<V> exponential(V x) {
  constexpr double kLn2High = 0.693145751953125;  // short, so that its multiples are exact
  constexpr double kLn2Low = 1.42860682030941723212e-6;
  const auto vanishes = x < (V::kWide ? -708 : -87);
  x = select(vanishes, 0, x);
  const V rounded = fma(x, 1 / kLn2, kRounder<V>), exponent = rounded - kRounder<V>;
  const V rest = fma(exponent, -kLn2Low, fma(exponent, -kLn2High, x));
  const V tail = fma(square(rest), series::sum<series::exp, (V::kWide ? 12 : 6)>(rest), rest);
  const V power = V::of_bits((rounded.bits() << V::kMantissaBits) + V(1).bits());
  const V scale = select(vanishes, 0, power);
  return {fma(scale, tail, scale), fma(scale, tail, scale - 1)};
}

template <class V>
struct Logarithm {
  V value, gap;
};

// ln(x) and x - 1 - ln(x) for a positive normal x, given x - 1 in full precision as well.
template <class V>
BOXLOSS_INLINE Logarithm<V> logarithm(V x, V x_minus_one) {
  // x = 2^exponent * mantissa, with the mantissa between the square roots of 1/2 and 2.
  const auto one = V(1).bits();
  const auto biased = (x.bits() + (one - V(0.70710678118654752440).bits())) >> V::kMantissaBits;
  const V mantissa = V::of_bits(x.bits() + one - (biased << V::kMantissaBits));
  const V rounder = kRounder<V>;
  const V exponent = V::of_bits(rounder.bits() + biased - (one >> V::kMantissaBits)) - rounder;

  // ln(1 + f) = 2 atanh(s), and f - 2s = fs.
  const auto near_one = exponent == 0;
  const V f = select(near_one, x_minus_one, mantissa - 1), s = f / (2 + f), squared = square(s);
  const V tail = series::sum<series::atanh, (V::kWide ? 10 : 4)>(squared);
  const V gap = s * fma(-2 * squared, tail, f);
  const V value = select(x < V::kInfinity, fma(exponent, kLn2, f - gap), x);
  return {value, select(near_one, gap, x_minus_one - value)};
}

// atan(y / x) for x > 0.
template <class V>
BOXLOSS_INLINE V arctangent(V y, V x) {
  constexpr double kTanEighthPi = 0.41421356237309504880;
  const V height = abs(y);
  const auto steep = x < kTanEighthPi * height, flat = height < kTanEighthPi * x;
  const V ratio = select(flat, height, select(steep, -x, height - x)) /
                  select(flat, x, select(steep, height, height + x));
  const V base = select(flat, 0, select(steep, V(kPi / 2), kPi / 4)), squared = square(ratio);
  const V tail = series::sum<series::atan, (V::kWide ? 20 : 8)>(squared);
  return times_sign(base + fma(ratio * squared, tail, ratio), y);
}

}  // namespace boxloss::BOXLOSS_TARGET
