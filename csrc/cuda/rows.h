// Moves one row per thread between memory and registers.
//
// Each thread reads its own row: the cache merges a warp's loads. Stores are not merged so well, so
// a warp passes its rows through shared memory and writes them as 16-byte words.
#pragma once

#include "cuda/launch.h"
#include "math/lanes.h"
#include "math/storage.h"

namespace boxloss::BOXLOSS_TARGET {

// Out of line, these keep 64-bit divisions and rare conversions out of every kernel's code.
static BOXLOSS_RARE int64_t nested_row_offset(const Input& input, int64_t row) {
  return row_offset(input, row);
}

template <class T>
static BOXLOSS_RARE T read_rare_element(const void* data, DType dtype, int64_t offset) {
  return read_element<T>(data, dtype, offset);
}

template <class T, int kColumns, class Stored>
BOXLOSS_INLINE void read_as(const void* data, int64_t offset, int64_t step, Lanes<T>* row) {
  const Stored* from = static_cast<const Stored*>(data) + offset;
  BOXLOSS_UNROLL
  for (int column = 0; column < kColumns; ++column) row[column] = T(from[column * step]);
}

template <class T, int kColumns>
BOXLOSS_INLINE void read_values(const void* data, DType dtype, int64_t offset, int64_t step,
                                Lanes<T>* row) {
  if (dtype == kDType<T>) {
    read_as<T, kColumns, T>(data, offset, step, row);
  } else if (sizeof(T) == 4 && dtype == DType::kFloat16) {
    read_as<T, kColumns, Half>(data, offset, step, row);
  } else if (sizeof(T) == 4 && dtype == DType::kBFloat16) {
    read_as<T, kColumns, BFloat16>(data, offset, step, row);
  } else {
    BOXLOSS_UNROLL
    for (int column = 0; column < kColumns; ++column) {
      row[column] = read_rare_element<T>(data, dtype, offset + column * step);
    }
  }
}

BOXLOSS_INLINE int64_t offset_of(const Input& input, int64_t row) {
  return input.dims == 1 ? row * input.stride[0] : nested_row_offset(input, row);
}

template <class T, int kColumns>
BOXLOSS_INLINE void read_row(const Input& input, int64_t index, Lanes<T>* row) {
  read_values<T, kColumns>(input.data, input.dtype, offset_of(input, index), input.column_stride,
                           row);
}

// Whether read_plain_row can read it.
template <class T>
bool is_plain(const Input& input) {
  const bool by_words = input.columns * sizeof(T) % sizeof(uint4) == 0;
  return input.contiguous() && input.dtype == kDType<T> &&
         (!by_words || reinterpret_cast<uintptr_t>(input.data) % sizeof(uint4) == 0);
}

template <class T, int kColumns>
struct Row {
  static constexpr int kWords =
      kColumns * sizeof(T) % sizeof(uint4) ? 0 : kColumns * sizeof(T) / sizeof(uint4);

  T at[kColumns];
};

template <class T, int kColumns>
BOXLOSS_INLINE void read_plain_row(const Input& input, int64_t index, Lanes<T>* row) {
  constexpr int kWords = Row<T, kColumns>::kWords;
  if constexpr (kWords > 0) {
    uint4 words[kWords];
    BOXLOSS_UNROLL
    for (int i = 0; i < kWords; ++i)
      words[i] = __ldg(static_cast<const uint4*>(input.data) + index * kWords + i);
    const auto values = bit_cast<Row<T, kColumns>>(words);
    BOXLOSS_UNROLL
    for (int column = 0; column < kColumns; ++column) row[column] = values.at[column];
  } else {
    const T* from = static_cast<const T*>(input.data) + index * kColumns;
    BOXLOSS_UNROLL
    for (int column = 0; column < kColumns; ++column) row[column] = __ldg(from + column);
  }
}

template <class T, int kColumns>
BOXLOSS_INLINE void write_row(const Lanes<T>* row, const Output& output, int64_t index) {
  BOXLOSS_UNROLL
  for (int column = 0; column < kColumns; ++column) {
    write_element(output, index * kColumns + column, row[column].real);
  }
}

// The rows of one warp: lane i has row first + i, if that is below `end`.
struct WarpRows {
  int64_t first, end;

  BOXLOSS_INLINE int64_t row() const { return first + lane(); }
  BOXLOSS_INLINE bool has_row() const { return row() < end; }
  BOXLOSS_INLINE bool full() const { return first + kWarp <= end; }

  static BOXLOSS_INLINE WarpRows first_of(int64_t rows) { return {warp_index() * kWarp, rows}; }
  BOXLOSS_INLINE bool remain() const { return first < end; }
  BOXLOSS_INLINE void advance() { first += warp_count() * kWarp; }
};

// A block's shared memory for writing rows of up to kMost columns.
template <class T, int kMost>
class Stage {
 public:
  // Every lane of the warp calls this.
  template <int kColumns = kMost>
  BOXLOSS_INLINE void write(const Lanes<T>* row, const Output& output, WarpRows rows) {
    if (!rows.full() || output.dtype != kDType<T>) {
      if (rows.has_row()) write_row<T, kColumns>(row, output, rows.row());
      return;
    }
    Row<T, kColumns> values;
    BOXLOSS_UNROLL
    for (int column = 0; column < kColumns; ++column) values.at[column] = row[column].real;
    uint4* to = reinterpret_cast<uint4*>(static_cast<T*>(output.data) + rows.first * kColumns);
    if constexpr (sizeof values == sizeof(uint4)) {
      to[lane()] = bit_cast<uint4>(values);
    } else {
      constexpr int kWords = kWarp * sizeof values / sizeof(uint4);
      uint4* staged = words_[threadIdx.x / kWarp];
      reinterpret_cast<Row<T, kColumns>*>(staged)[lane()] = values;
      __syncwarp();
      BOXLOSS_UNROLL
      for (int first = 0; first < kWords; first += kWarp) {
        if (first + lane() < kWords) to[first + lane()] = staged[first + lane()];
      }
      __syncwarp();
    }
  }

 private:
  uint4 words_[kThreads / kWarp][kWarp * kMost * sizeof(T) / sizeof(uint4)];
};

}  // namespace boxloss::BOXLOSS_TARGET
