// Applies the incoming gradient. On the CPU arithmetic costs more than memory, so a forward pass
// works the gradient out along with the loss, and the backward pass only has to scale it.
#pragma once

#include "cpu/threads.h"
#include "cpu/tile.h"
#include "losses/rules.h"

namespace boxloss::BOXLOSS_TARGET {

template <class T>
void scale_tile(Tile<T>& gradient, int columns, int rows, const Tile<T, 1>& incoming,
                T per_divisor) {
  for (int row = 0; row < rows; row += Lanes<T>::kCount) {
    const Lanes<T> scale = incoming.get(0, row) * per_divisor;
    for (int column = 0; column < columns; ++column) {
      gradient.set(column, row, scaled(gradient.get(column, row), scale));
    }
  }
}

template <class T>
void scale_run(T* values, int64_t count, T scale) {
  using V = Lanes<T>;
  int64_t i = 0;
  for (; i + V::kCount <= count; i += V::kCount) {
    quads::store_lanes(values + i, scaled(quads::load_lanes(values + i), V(scale)));
  }
  for (; i < count; ++i) values[i] = scaled(V(values[i]), V(scale)).real[0];
}

template <class T>
void rescale(const RescaleCall& call, int64_t threads) {
  constexpr int64_t kRowsWorthThreads = 16384;
  const Input& incoming = call.incoming;
  const Output output{call.gradient, kDType<T>};
  if (T(call.divisor) == 0) return store_zeros(call.columns, 0, call.rows, output);
  const T per_divisor = 1 / T(call.divisor);
  const Input input{output.data, output.dtype, call.columns, 1, 1, {call.rows}, {call.columns}};
  const bool uniform = incoming.dims == 1 && incoming.stride[0] == 0;
  const T scale = read_element<T>(incoming.data, incoming.dtype, 0) * per_divisor;
  if (uniform && scale == 1) return;

  const Chunks chunks(call.rows);
  run_tasks(chunks.count, uniform && call.rows < kRowsWorthThreads ? 1 : threads,
            [&](int64_t chunk) {
              const int64_t begin = chunks.begin(chunk), end = chunks.end(chunk);
              if (uniform) {
                T* values = static_cast<T*>(call.gradient) + begin * call.columns;
                return scale_run(values, (end - begin) * call.columns, scale);
              }
              for (int64_t first = begin; first < end; first += kTileRows) {
                const RowRange range{first, int(lesser<int64_t>(kTileRows, end - first))};
                Tile<T> gradient;
                Tile<T, 1> scales;
                load(input, range, gradient);
                load(incoming, range, scales);
                scale_tile(gradient, call.columns, range.count, scales, per_divisor);
                store(gradient, call.columns, range, output);
              }
            });
}

}  // namespace boxloss::BOXLOSS_TARGET
