// The overlaps of one tile of boxes with another: the step that pairwise and top_overlaps repeat.
#pragma once

#include "cpu/denormals.h"
#include "cpu/tile.h"
#include "losses/list.h"
#include "losses/rules.h"

namespace boxloss::BOXLOSS_TARGET {

// Boxes with their per-box work done, a register's worth in each entry.
template <class Geometry, class T>
struct BoxTile {
  using V = Lanes<T>;
  using Box = typename Geometry::template Box<V>;
  static constexpr int kFields = sizeof(Box) / sizeof(V);

  union {
    Box boxes[kTileRows / V::kCount];
    T fields[kTileRows / V::kCount][kFields][V::kCount];
  };
  int count = 0;

  void read(const Input& input, RowRange range, Format format) {
    Tile<T> tile;
    load(input, range, tile);
    count = range.count;
    const Denormals kept(Denormals::kKeep);
    for (int row = 0; row < count; row += V::kCount) {
      V columns[Geometry::kColumns];
      tile.get_row(row, columns);
      boxes[row / V::kCount] = Geometry::read(columns, format);
    }
  }

  BOXLOSS_INLINE T field(unsigned row, int index) const {
    return fields[row / V::kCount][index][row % V::kCount];
  }

  // One box in every lane.
  BOXLOSS_INLINE Box spread(int row) const {
    return spread(row, std::make_integer_sequence<int, kFields>{});
  }

  // The boxes at the given rows, one in each lane.
  BOXLOSS_INLINE Box pick(const uint8_t* rows) const {
    return pick(rows, std::make_integer_sequence<int, kFields>{});
  }

 private:
  template <int... kField>
  BOXLOSS_INLINE Box spread(int row, std::integer_sequence<int, kField...>) const {
    return {V(field(row, kField))...};
  }

  template <int... kField>
  BOXLOSS_INLINE Box pick(const uint8_t* rows, std::integer_sequence<int, kField...>) const {
    return {pick_field(rows, kField, std::make_integer_sequence<int, V::kCount>{})...};
  }

  template <int... kLane>
  BOXLOSS_INLINE V pick_field(const uint8_t* rows, int index,
                              std::integer_sequence<int, kLane...>) const {
#ifdef __AVX512F__
    if constexpr (V::kCount == 16) {  // a field fills just eight registers, so permute them all
      static_assert(kTileRows == 128);
      const __m512i at = _mm512_cvtepu8_epi32(quads::load_as<__m128i>(rows));
      const auto among_32 = [&](int first) {
        return _mm512_permutex2var_ps(_mm512_load_ps(fields[first][index]), at,
                                      _mm512_load_ps(fields[first + 1][index]));
      };
      const auto by_bit = [&](int bit, __m512 clear, __m512 set) {
        return _mm512_mask_blend_ps(_mm512_test_epi32_mask(at, _mm512_set1_epi32(bit)), clear, set);
      };
      return V::of(
          by_bit(64, by_bit(32, among_32(0), among_32(2)), by_bit(32, among_32(4), among_32(6))));
    }
#endif
    return V::of(typename V::Real{field(rows[kLane], index)...});
  }
};

// Writes the overlap of a[i] and b[j] to out[i * pitch + j].
template <class Geometry, class T>
using OverlapKernel = void (*)(const Formula&, const BoxTile<Geometry, T>& a,
                               const BoxTile<Geometry, T>& b, T* out, int64_t pitch);

// The lanes run along b, unless they would mostly be empty there.
template <class T>
constexpr bool lanes_along_b(int a_count, int b_count) {
  constexpr int kLanes = Lanes<T>::kCount;
  return a_count * divide_up(b_count, kLanes) <= 2 * b_count * divide_up(a_count, kLanes);
}

template <class L, class T, class Boxes = BoxTile<typename L::Geometry, T>>
__attribute__((flatten)) void every_overlap(const Formula& formula, const Boxes& a, const Boxes& b,
                                            T* out, int64_t pitch) {
  using V = Lanes<T>;
  const Evaluator<L, T> evaluator(formula);
  const bool along_b = lanes_along_b<T>(a.count, b.count);
  const Boxes &outer = along_b ? a : b, &inner = along_b ? b : a;
  const int64_t outer_step = along_b ? pitch : 1, inner_step = along_b ? 1 : pitch;
  for (int i = 0; i < outer.count; ++i) {
    const auto one = outer.spread(i);
    const auto *from_a = along_b ? &one : a.boxes, *from_b = along_b ? b.boxes : &one;
    for (int j = 0; j < inner.count; j += V::kCount, from_a += !along_b, from_b += along_b) {
      const V values = evaluator.similarity(*from_a, *from_b, formula.format);
      T* to = out + i * outer_step + j * inner_step;
      if (along_b && j + V::kCount <= inner.count) {
        quads::store_lanes(to, values);
      } else {
        const int lanes = lesser(V::kCount, inner.count - j);
        for (int lane = 0; lane < lanes; ++lane) to[lane * inner_step] = values.real[lane];
      }
    }
  }
}

// For metrics that are 0 between far boxes: lists the near pairs, and evaluates only those.
template <class L, class T, class Boxes = BoxTile<typename L::Geometry, T>>
__attribute__((flatten)) void near_overlaps(const Formula& formula, const Boxes& a, const Boxes& b,
                                            T* out, int64_t pitch) {
  using V = Lanes<T>;
  uint8_t a_rows[kTileRows * kTileRows + V::kCount], b_rows[kTileRows * kTileRows + V::kCount];
  const bool along_b = lanes_along_b<T>(a.count, b.count);
  const Boxes &outer = along_b ? a : b, &inner = along_b ? b : a;
  uint8_t *outer_rows = along_b ? a_rows : b_rows, *inner_rows = along_b ? b_rows : a_rows;
  int near = 0;
  for (int i = 0; i < outer.count; ++i) {
    const auto one = outer.spread(i);
    for (int first = 0; first < inner.count; first += 64) {
      const int count = lesser(64, inner.count - first);
      uint64_t far = count < 64 ? ~uint64_t{0} << count : 0;
      for (int j = 0; j < count; j += V::kCount) {
        const auto& others = inner.boxes[(first + j) / V::kCount];
        far |= uint64_t{native::lane_bits(Rotated::far_apart(one, others))} << j;
      }
      for (uint64_t bits = ~far; bits; bits &= bits - 1, ++near) {
        outer_rows[near] = uint8_t(i);
        inner_rows[near] = uint8_t(first + __builtin_ctzll(bits));
      }
    }
  }
  if (2 * near > a.count * b.count) return every_overlap<L, T>(formula, a, b, out, pitch);

  const int runs = pitch == b.count ? 1 : a.count;
  for (int i = 0; i < runs; ++i) {
    __builtin_memset(out + i * pitch, 0, a.count / runs * b.count * sizeof(T));
  }
  __builtin_memset(a_rows + near, 0, V::kCount);
  __builtin_memset(b_rows + near, 0, V::kCount);
  const Evaluator<L, T> evaluator(formula);
  for (int first = 0; first < near; first += V::kCount) {
    const V values =
        evaluator.similarity(a.pick(a_rows + first), b.pick(b_rows + first), formula.format);
    for (int lane = 0; lane < lesser(V::kCount, near - first); ++lane) {
      out[a_rows[first + lane] * pitch + b_rows[first + lane]] = values.real[lane];
    }
  }
}

// Calls action(geometry, kernel) for the formula's metric.
template <class T, class Action>
void with_overlap_kernel(const Formula& formula, Action action) {
  OverlapKernel<Rotated, T> rotated = nullptr;
  OverlapKernel<Aligned, T> aligned = nullptr;
  visit(Losses{}, formula.index, [&](auto metric) {
    using L = decltype(metric);
    if constexpr (L::kUse != Use::kPairwise) {
      return;
    } else if constexpr (L::kZeroWhenApart) {
      rotated = near_overlaps<L, T>;
    } else if constexpr (std::is_same_v<typename L::Geometry, Rotated>) {
      rotated = every_overlap<L, T>;
    } else {
      aligned = every_overlap<L, T>;
    }
  });
  rotated ? action(Rotated{}, rotated) : action(Aligned{}, aligned);
}

}  // namespace boxloss::BOXLOSS_TARGET
