// Tensor elements: their types, their addresses, and conversion to and from the arithmetic.
#pragma once

#include <cstdint>

#include "call.h"
#include "math/target.h"

#if defined(__CUDACC__)
#include <cuda_fp16.h>
#elif defined(__F16C__)
#include <immintrin.h>
#endif

namespace boxloss::BOXLOSS_TARGET {

// Both 16-bit types round to nearest, ties to even.
struct Half {
  uint16_t bits;

  Half() = default;
#if defined(__CUDACC__)
  BOXLOSS_INLINE explicit Half(float value) : bits(__half_as_ushort(__float2half_rn(value))) {}
  BOXLOSS_INLINE operator float() const { return __half2float(__ushort_as_half(bits)); }
#elif defined(__F16C__)
  BOXLOSS_INLINE explicit Half(float value) : bits(_cvtss_sh(value, _MM_FROUND_TO_NEAREST_INT)) {}
  BOXLOSS_INLINE operator float() const { return _cvtsh_ss(bits); }
#elif defined(__aarch64__)
  BOXLOSS_INLINE explicit Half(float value) : bits(bit_cast<uint16_t>(__fp16(value))) {}
  BOXLOSS_INLINE operator float() const { return bit_cast<__fp16>(bits); }
#else
  static constexpr uint32_t kRebias = (127 - 15) << 23;

  BOXLOSS_INLINE explicit Half(float value) {
    const float magnitude = __builtin_fabsf(value);
    const uint32_t wide = bit_cast<uint32_t>(magnitude);
    if (value != value) {
      bits = 0x7e00;
    } else if (magnitude >= 65520.0f) {
      bits = 0x7c00;
    } else if (magnitude < 0x1p-14f) {
      // A float near one half has the spacing of the subnormal halves: the addition rounds.
      bits = uint16_t(bit_cast<uint32_t>(magnitude + 0.5f));
    } else {
      bits = uint16_t((wide - kRebias + 0xfff + (wide >> 13 & 1)) >> 13);
    }
    bits |= bit_cast<uint32_t>(value) >> 16 & 0x8000;
  }

  BOXLOSS_INLINE operator float() const {
    const uint32_t rest = bits & 0x7fff;
    const float magnitude =
        rest < 0x400 ? rest * 0x1p-24f
                     : bit_cast<float>((rest << 13) + (rest < 0x7c00 ? kRebias : 2 * kRebias));
    return bits & 0x8000 ? -magnitude : magnitude;
  }
#endif
};

struct BFloat16 {
  uint16_t bits;

  static constexpr uint32_t kNaN = 0x7fc0;

  // From the bits of floats that are not NaN.
  template <class Bits>
  static BOXLOSS_INLINE Bits round(Bits wide) {
    return (wide + 0x7fff + (wide >> 16 & 1)) >> 16;
  }

  BFloat16() = default;
  BOXLOSS_INLINE explicit BFloat16(float value)
      : bits(uint16_t(value == value ? round(bit_cast<uint32_t>(value)) : kNaN)) {}
  BOXLOSS_INLINE operator float() const { return bit_cast<float>(uint32_t{bits} << 16); }
};

// In the order of DType.
using FloatTypes = List<float, double, Half, BFloat16>;
using ElementTypes = List<float, double, Half, BFloat16, uint8_t, uint8_t, int8_t, uint16_t,
                          int16_t, uint32_t, int32_t, uint64_t, int64_t>;

template <class T>
constexpr DType kDType = sizeof(T) == 4 ? DType::kFloat32 : DType::kFloat64;  // of the arithmetic

constexpr int element_bytes(DType dtype) {
  int bytes = 0;
  visit(ElementTypes{}, int(dtype), [&](auto element) { bytes = sizeof element; });
  return bytes;
}

template <class T>
BOXLOSS_INLINE T read_element(const void* data, DType dtype, int64_t offset) {
  T value = 0;
  visit(ElementTypes{}, int(dtype),
        [&](auto element) { value = T(static_cast<const decltype(element)*>(data)[offset]); });
  return value;
}

template <class T>
BOXLOSS_INLINE void write_element(const Output& output, int64_t offset, T value) {
  visit(FloatTypes{}, int(output.dtype), [&](auto element) {
    using Stored = decltype(element);
    if constexpr (sizeof(Stored) <= sizeof(T)) {
      static_cast<Stored*>(output.data)[offset] = Stored(value);
    }
  });
}

// Where a row starts, in elements.
BOXLOSS_INLINE int64_t row_offset(const Input& input, int64_t row) {
  int64_t offset = 0;
  int dim = 0;
  for (; dim + 1 < input.dims; ++dim) {
    offset += row % input.size[dim] * input.stride[dim];
    row /= input.size[dim];
  }
  return offset + row * input.stride[dim];
}

}  // namespace boxloss::BOXLOSS_TARGET
