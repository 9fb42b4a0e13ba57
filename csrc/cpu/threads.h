// Runs tasks on OpenMP's threads, which are PyTorch's own.
#pragma once

#include <cstdint>

#include "cpu/denormals.h"

namespace boxloss::BOXLOSS_TARGET {

template <class Task>
void run_tasks(int64_t count, int64_t threads, Task task) {
  if (threads > 1 && count > 1) {
    // Always the whole team: libgomp ends and restarts threads when its size changes.
#pragma omp parallel num_threads(int(threads))
    {
      const Denormals flushed(Denormals::kFlush);
#pragma omp for schedule(guided) nowait
      for (int64_t index = 0; index < count; ++index) task(index);
    }
  } else {
    const Denormals flushed(Denormals::kFlush);
    for (int64_t index = 0; index < count; ++index) task(index);
  }
}

// Rows in chunks that depend on their number alone, so sums do not depend on the thread count.
struct Chunks {
  static constexpr int64_t kMost = 256, kLeastRows = 1024;

  int64_t rows, chunk_rows, count;

  explicit Chunks(int64_t rows)
      : rows(rows),
        chunk_rows(kLeastRows * greater<int64_t>(divide_up(rows, kMost * kLeastRows), 1)),
        count(divide_up(rows, chunk_rows)) {}

  int64_t begin(int64_t chunk) const { return chunk * chunk_rows; }
  int64_t end(int64_t chunk) const { return lesser(begin(chunk + 1), rows); }
};

}  // namespace boxloss::BOXLOSS_TARGET
