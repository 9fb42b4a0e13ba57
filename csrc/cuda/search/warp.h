// What the lanes of a warp do together in a search. All of them must join each call.
#pragma once

#include "cuda/search/search.h"

namespace boxloss::BOXLOSS_TARGET {

template <class V>
BOXLOSS_INLINE V least_in_warp(V value) {
  BOXLOSS_UNROLL
  for (int flipped = kWarp / 2; flipped; flipped /= 2) {
    value = min(value, V(__shfl_xor_sync(kAllLanes, value.real, flipped)));
  }
  return value;
}

template <class V>
BOXLOSS_INLINE Bounds<V> around_warp(const Bounds<V>& bounds) {
  return {least_in_warp(bounds.low_x), least_in_warp(bounds.low_y), -least_in_warp(-bounds.high_x),
          -least_in_warp(-bounds.high_y)};
}

// Fills a ranking that only the first lane touches. Every lane knows its worst entry, and so most
// offers end without a look at memory.
template <class T>
struct RankingBar {
  typename Ranking<T>::Entry worst{Lanes<T>::kNaN, Ranking<T>::kEmpty};

  template <class Index>
  BOXLOSS_INLINE void offer(Ranking<T, Index> ranking, bool offers, T value, Index index) {
    unsigned entering =
        __ballot_sync(kAllLanes, offers && Ranking<T>::below(worst, {value, index}));
    if (!entering) return;
    for (; entering; entering &= entering - 1) {
      const int from = __ffs(entering) - 1;
      const T its_value = __shfl_sync(kAllLanes, value, from);
      const Index its_index = __shfl_sync(kAllLanes, index, from);
      if (lane() == 0) ranking.offer(its_value, its_index);
    }
    if (lane() == 0) worst = {ranking.worst().value, ranking.worst().index};
    worst = {__shfl_sync(kAllLanes, worst.value, 0), __shfl_sync(kAllLanes, worst.index, 0)};
  }
};

// Reads rows of one set, whose start is worked out once.
struct SetReader {
  int64_t origin;

  SetReader() = default;
  BOXLOSS_INLINE SetReader(const Input& input, int64_t first_row)
      : origin(offset_of(input, first_row)) {}

  template <class T, int kColumns>
  BOXLOSS_INLINE void read(const Input& input, int64_t row, Lanes<T>* columns,
                           int first_column = 0) const {
    const int64_t offset = origin + row * input.stride[0] + first_column * input.column_stride;
    if (input.dtype == kDType<T>) {
      read_as<T, kColumns, T>(input.data, offset, input.column_stride, columns);
    } else {
      BOXLOSS_UNROLL
      for (int column = 0; column < kColumns; ++column) {
        columns[column] =
            read_rare_element<T>(input.data, input.dtype, offset + column * input.column_stride);
      }
    }
  }

  template <class Kind, class T>
  BOXLOSS_INLINE auto box(const Input& input, int64_t row, Format format) const {
    Lanes<T> columns[Kind::kColumns];
    read<T, Kind::kColumns>(input, row, columns);
    return Kind::read(columns, format);
  }

  template <class Kind, class T>
  BOXLOSS_INLINE auto point(const Input& input, int64_t row) const {
    Lanes<T> columns[Kind::kAxes];
    read<T, Kind::kAxes>(input, row, columns);
    return Place<Lanes<T>>::template of_point<Kind>(columns);
  }
};

}  // namespace boxloss::BOXLOSS_TARGET
