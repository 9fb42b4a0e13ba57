// Many lanes: GCC and Clang vector types, and the operations that they do not spell portably.
#pragma once

#include <cstdint>
#include <type_traits>

#include "math/target.h"

#if defined(__x86_64__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#else
#error "boxloss supports x86-64 and AArch64 processors"
#endif

namespace boxloss::BOXLOSS_TARGET::native {

#if defined(__AVX512F__)
constexpr int kBytes = 64;
#define BOXLOSS_X86(name) _mm512_##name
#elif defined(__AVX2__)
constexpr int kBytes = 32;
#define BOXLOSS_X86(name) _mm256_##name
#else
constexpr int kBytes = 16;
#define BOXLOSS_X86(name) _mm_##name
#endif

template <class T>
struct Types {
  using Word = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
  typedef T Real __attribute__((vector_size(kBytes)));
  typedef Word Bits __attribute__((vector_size(kBytes)));
};

using Floats = Types<float>::Real;
using Doubles = Types<double>::Real;
using FloatMask = decltype(Floats{} < Floats{});
using DoubleMask = decltype(Doubles{} < Doubles{});

BOXLOSS_INLINE Floats abs(Floats a) { return Floats(Types<float>::Bits(a) & (~0u >> 1)); }
BOXLOSS_INLINE Doubles abs(Doubles a) { return Doubles(Types<double>::Bits(a) & (~0ull >> 1)); }

#if defined(__x86_64__)
BOXLOSS_INLINE Floats sqrt(Floats a) { return BOXLOSS_X86(sqrt_ps)(a); }
BOXLOSS_INLINE Doubles sqrt(Doubles a) { return BOXLOSS_X86(sqrt_pd)(a); }
BOXLOSS_INLINE Floats min(Floats a, Floats b) { return BOXLOSS_X86(min_ps)(a, b); }
BOXLOSS_INLINE Doubles min(Doubles a, Doubles b) { return BOXLOSS_X86(min_pd)(a, b); }
BOXLOSS_INLINE Floats max(Floats a, Floats b) { return BOXLOSS_X86(max_ps)(a, b); }
BOXLOSS_INLINE Doubles max(Doubles a, Doubles b) { return BOXLOSS_X86(max_pd)(a, b); }
#else
BOXLOSS_INLINE Floats sqrt(Floats a) { return vsqrtq_f32(a); }
BOXLOSS_INLINE Doubles sqrt(Doubles a) { return vsqrtq_f64(a); }
BOXLOSS_INLINE Floats min(Floats a, Floats b) { return vminq_f32(a, b); }
BOXLOSS_INLINE Doubles min(Doubles a, Doubles b) { return vminq_f64(a, b); }
BOXLOSS_INLINE Floats max(Floats a, Floats b) { return vmaxq_f32(a, b); }
BOXLOSS_INLINE Doubles max(Doubles a, Doubles b) { return vmaxq_f64(a, b); }
#endif

#if defined(__aarch64__)
constexpr bool kHasFma = true;
BOXLOSS_INLINE Floats fma(Floats a, Floats b, Floats c) { return vfmaq_f32(c, a, b); }
BOXLOSS_INLINE Doubles fma(Doubles a, Doubles b, Doubles c) { return vfmaq_f64(c, a, b); }
#elif defined(__FMA__)
constexpr bool kHasFma = true;
BOXLOSS_INLINE Floats fma(Floats a, Floats b, Floats c) { return BOXLOSS_X86(fmadd_ps)(a, b, c); }
BOXLOSS_INLINE Doubles fma(Doubles a, Doubles b, Doubles c) {
  return BOXLOSS_X86(fmadd_pd)(a, b, c);
}
#else
constexpr bool kHasFma = false;
BOXLOSS_INLINE Floats fma(Floats a, Floats b, Floats c) { return a * b + c; }
BOXLOSS_INLINE Doubles fma(Doubles a, Doubles b, Doubles c) { return a * b + c; }
#endif

BOXLOSS_INLINE Doubles round_to_float(Doubles a) {
  typedef float Narrow __attribute__((vector_size(kBytes / 2)));
  Narrow narrow = __builtin_convertvector(a, Narrow);
  asm("" : "+m"(narrow));  // GCC 12 would cancel the two conversions
  return __builtin_convertvector(narrow, Doubles);
}

BOXLOSS_INLINE Floats select(FloatMask mask, Floats a, Floats b) { return mask ? a : b; }
BOXLOSS_INLINE Doubles select(DoubleMask mask, Doubles a, Doubles b) { return mask ? a : b; }

// Bit i of the result is set where lane i of the mask is.
#if defined(__AVX512F__)
BOXLOSS_INLINE unsigned lane_bits(FloatMask mask) { return _mm512_movepi32_mask(__m512i(mask)); }
BOXLOSS_INLINE unsigned lane_bits(DoubleMask mask) { return _mm512_movepi64_mask(__m512i(mask)); }
#elif defined(__x86_64__)
BOXLOSS_INLINE unsigned lane_bits(FloatMask mask) { return BOXLOSS_X86(movemask_ps)(Floats(mask)); }
BOXLOSS_INLINE unsigned lane_bits(DoubleMask mask) {
  return BOXLOSS_X86(movemask_pd)(Doubles(mask));
}
#else
BOXLOSS_INLINE unsigned lane_bits(FloatMask mask) {
  return vaddvq_u32(uint32x4_t(mask) & uint32x4_t{1, 2, 4, 8});
}
BOXLOSS_INLINE unsigned lane_bits(DoubleMask mask) {
  return vaddvq_u64(uint64x2_t(mask) & uint64x2_t{1, 2});
}
#endif

}  // namespace boxloss::BOXLOSS_TARGET::native
