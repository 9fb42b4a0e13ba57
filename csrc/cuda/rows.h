// Moves one row per thread between memory and registers.
//
// Rows of five values straddle the 16-byte words that memory is best read in. A full tile of
// contiguous rows therefore passes through shared memory as whole words, whatever its element
// type. Any other layout is read by each thread for itself.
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

template <class T, int kColumns>
BOXLOSS_INLINE void write_values(const Lanes<T>* row, void* data, DType dtype, int64_t offset) {
  visit(FloatTypes{}, int(dtype), [&](auto element) {
    using Stored = decltype(element);
    if constexpr (sizeof(Stored) <= sizeof(T)) {
      BOXLOSS_UNROLL
      for (int column = 0; column < kColumns; ++column) {
        static_cast<Stored*>(data)[offset + column] = Stored(row[column].real);
      }
    }
  });
}

// The rows of one block: thread i has row first + i, if that is below `end`.
struct RowTile {
  int64_t first, end;

  BOXLOSS_INLINE int64_t row() const { return first + threadIdx.x; }
  BOXLOSS_INLINE bool has_row() const { return row() < end; }
  BOXLOSS_INLINE bool full() const { return first + kThreads <= end; }

  // The first word that this thread moves, where each tile has `words` of them.
  BOXLOSS_INLINE uint64_t own_word(unsigned words) const {
    return uint64_t(first) / kThreads * words + threadIdx.x;
  }
};

template <class T, int kColumns>
struct Stage {
  static constexpr int kWords = kThreads * kColumns * sizeof(T) / sizeof(uint4);
  static constexpr int kWordsPerThread = divide_up(kWords, kThreads);

  uint4 words[kWords];
};

// How many words a full tile of contiguous rows takes in shared memory; 0 if it cannot go there.
template <class T>
unsigned tile_words(const void* data, DType dtype, int columns) {
  const int bytes = element_bytes(dtype);
  const bool fits = bytes <= int(sizeof(T)) && reinterpret_cast<uintptr_t>(data) % 16 == 0;
  return data && fits ? kThreads * columns * bytes / sizeof(uint4) : 0;
}

// The launch code calls these, which spares each thread some thirty instructions a tensor.
template <class T>
void plan_stage(Input& input) {
  input.tile_words = input.contiguous() ? tile_words<T>(input.data, input.dtype, input.columns) : 0;
}

template <class T>
void plan_stage(Output& output, int columns) {
  output.tile_words = tile_words<T>(output.data, output.dtype, columns);
}

// Construct, share, __syncthreads, read. The steps are apart so that the loads of several
// readers are in flight together.
template <class T, int kColumns>
class RowReader {
  using Shared = Stage<T, kColumns>;

 public:
  BOXLOSS_INLINE RowReader(const Input& input, RowTile tile)
      : input_(input), tile_(tile), count_(tile.full() ? input.tile_words : 0) {
    const uint4* from = static_cast<const uint4*>(input.data) + tile.own_word(count_);
    BOXLOSS_UNROLL
    for (int i = 0; i < Shared::kWordsPerThread; ++i) {
      // Left unset, a word would hold its registers throughout the kernel.
      words_[i] = i * kThreads + threadIdx.x < count_ ? __ldg(from + i * kThreads) : uint4{};
    }
  }

  BOXLOSS_INLINE void share(Shared& stage) const {
    uint4* to = stage.words + threadIdx.x;
    BOXLOSS_UNROLL
    for (int i = 0; i < Shared::kWordsPerThread; ++i) {
      if (i * kThreads + threadIdx.x < count_) to[i * kThreads] = words_[i];
    }
  }

  // Only for a thread that has a row.
  BOXLOSS_INLINE void read(const Shared& stage, Lanes<T>* row) const {
    if (count_) {
      read_values<T, kColumns>(stage.words, input_.dtype, threadIdx.x * kColumns, 1, row);
    } else {
      read_row<T, kColumns>(input_, tile_.row(), row);
    }
  }

 private:
  const Input& input_;
  RowTile tile_;
  unsigned count_;
  uint4 words_[Shared::kWordsPerThread];
};

// Construct, write, __syncthreads, flush.
template <class T, int kColumns>
class RowWriter {
  using Shared = Stage<T, kColumns>;

 public:
  BOXLOSS_INLINE RowWriter(const Output& output, RowTile tile)
      : output_(output), tile_(tile), count_(tile.full() ? output.tile_words : 0) {}

  BOXLOSS_INLINE void write(const Lanes<T>* row, Shared& stage) const {
    if (count_) {
      write_values<T, kColumns>(row, stage.words, output_.dtype, threadIdx.x * kColumns);
    } else if (output_.data && tile_.has_row()) {
      write_values<T, kColumns>(row, output_.data, output_.dtype, tile_.row() * kColumns);
    }
  }

  BOXLOSS_INLINE void flush(const Shared& stage) const {
    uint4* to = static_cast<uint4*>(output_.data) + tile_.own_word(count_);
    const uint4* from = stage.words + threadIdx.x;
    BOXLOSS_UNROLL
    for (int i = 0; i < Shared::kWordsPerThread; ++i) {
      if (i * kThreads + threadIdx.x < count_) to[i * kThreads] = from[i * kThreads];
    }
  }

 private:
  const Output& output_;
  RowTile tile_;
  unsigned count_;
};

BOXLOSS_INLINE RowTile first_tile(int64_t rows) { return {int64_t{blockIdx.x} * kThreads, rows}; }
BOXLOSS_INLINE void advance(RowTile& tile) { tile.first += int64_t{gridDim.x} * kThreads; }

}  // namespace boxloss::BOXLOSS_TARGET
