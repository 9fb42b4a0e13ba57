// The backward pass of every loss: forward has kept the gradient, and this scales it.
#include "backend.h"
#include "cuda/rows.h"
#include "losses/scaling.h"

namespace boxloss::BOXLOSS_TARGET {

// One finite factor for all, in place: 16 bytes a thread. Returns how many elements that covers.
template <class T>
BOXLOSS_INLINE int64_t rescale_words(T* kept, int64_t count, T correction, T incoming) {
  constexpr int kPerWord = sizeof(uint4) / sizeof(T);
  uint4* words = reinterpret_cast<uint4*>(kept);
  for (int64_t i = warp_index() * kWarp + lane(); i < count / kPerWord; i += warp_count() * kWarp) {
    const uint4 word = words[i];
    auto values = bit_cast<Row<T, kPerWord>>(word);
    BOXLOSS_UNROLL
    for (T& value : values.at) value = value * correction * incoming;
    words[i] = bit_cast<uint4>(values);
  }
  return count / kPerWord * kPerWord;
}

template <class T>
__global__ void __launch_bounds__(kThreads, resident_blocks<T>(4))
    rescale_kernel(const __grid_constant__ RescaleCall call) {
  const T correction = call.scratch ? *static_cast<const T*>(call.scratch) : 1;
  const bool uniform = call.incoming.uniform();
  const int64_t count = call.rows * call.columns;
  Lanes<T> incoming = 1;
  if (call.incoming.columns) read_row<T, 1>(call.incoming, 0, &incoming);
  int64_t done = 0;
  if (uniform && call.kept == call.gradient.data && 0 * incoming == 0) {
    if (incoming == 1 && correction == 1) return;
    done = rescale_words(static_cast<T*>(call.gradient.data), count, correction, incoming.real);
  }
  // A warp takes the elements of 32 rows in order, whichever row each belongs to.
  WarpRows rows = WarpRows::first_of(call.rows);
  for (rows.first += done / call.columns; rows.remain(); rows.advance()) {
    for (unsigned place = lane(); place < unsigned(kWarp * call.columns); place += kWarp) {
      const int64_t i = rows.first * call.columns + place;
      if (i < done || i >= count) continue;
      if (!uniform) read_row<T, 1>(call.incoming, rows.first + place / call.columns, &incoming);
      const T kept = static_cast<const T*>(call.kept)[i];
      write_element(call.gradient, i, rescaled<Lanes<T>>(kept, correction, incoming).real);
    }
  }
}

void rescale(const RescaleCall& call, Launch on) {
  launch(on.wide ? rescale_kernel<double> : rescale_kernel<float>, blocks_for_rows(call.rows),
         on.queue, call);
}

}  // namespace boxloss::BOXLOSS_TARGET
