// Drives a loss over aligned pairs: weights, threads and the reduction.
#pragma once

#include "cpu/pages.h"
#include "cpu/pair_kernels.h"
#include "cpu/rescale.h"
#include "cpu/threads.h"
#include "losses/list.h"

namespace boxloss::BOXLOSS_TARGET {

// Leaves one weight per row in column 0.
template <class T>
void load_weights(const Input& weight, RowRange range, Tile<T>& tile) {
  if (!weight.columns) {
    tile.fill(range.count, 1);
    return tile.pad(1, range.count);
  }
  load(weight, range, tile);
  if (weight.columns == 1) return;
  for (int row = 0; row < range.count; row += Lanes<T>::kCount) {
    Lanes<T> sum = tile.get(0, row);
    for (int column = 1; column < weight.columns; ++column) sum = sum + tile.get(column, row);
    tile.set(0, row, sum / weight.columns);
  }
}

// Calls evaluate(tile, rows) on loaded tiles that together hold every row with a weight. Where few
// rows have one, skip(range) is called first and those few are gathered into a tile of their own.
template <class T, class Evaluate, class Skip>
void for_weighted_rows(const PairCall& call, int64_t begin, int64_t end, Evaluate evaluate,
                       Skip skip) {
  constexpr int kLanes = Lanes<T>::kCount, kFewRows = kTileRows / 4;
  PairTile<T> dense, sparse;
  RowList picked;
  const auto run = [&](PairTile<T>& tile, const auto& rows) {
    load(call.pred, rows, tile.pred);
    load(call.target, rows, tile.target);
    evaluate(tile, rows);
  };
  const auto flush = [&] {
    sparse.weight.pad(1, picked.count);
    run(sparse, picked);
    picked.count = 0;
  };

  for (int64_t first = begin; first < end; first += kTileRows) {
    const RowRange range{first, int(lesser<int64_t>(kTileRows, end - first))};
    load_weights(call.weight, range, dense.weight);
    unsigned weighted[kTileRows / kLanes];
    int count = call.weight.columns ? 0 : kTileRows;
    for (int row = 0; row < range.count && count <= kFewRows; row += kLanes) {
      weighted[row / kLanes] = native::lane_bits(dense.weight.get(0, row) != 0);
      count += __builtin_popcount(weighted[row / kLanes]);
    }
    if (count > kFewRows) {
      dense.next_pred = Prefetcher(call.pred, first + kTileRows);
      dense.next_target = Prefetcher(call.target, first + kTileRows);
      dense.gradient = Prefetcher(call.grad_pred, call.pred.columns, first);
      run(dense, range);
      continue;
    }
    skip(range);
    if (picked.count + count > kTileRows) flush();
    for (int row = 0; count && row < range.count; row += kLanes) {
      for (unsigned bits = weighted[row / kLanes]; bits; bits &= bits - 1) {
        const int found = row + __builtin_ctz(bits);
        sparse.weight.at[0][picked.count] = dense.weight.at[0][found];
        picked.rows[picked.count++] = first + found;
      }
    }
  }
  if (picked.count) flush();
}

template <class T>
PairKernel<T> kernel_for(const PairCall& call) {
  PairKernel<T> kernel = nullptr;
  visit(Losses{}, call.formula.index, [&](auto loss) {
    using L = decltype(loss);
    kernel = loss_tile<L, T, kByNothing>;
    if constexpr (L::kUse != Use::kLoss) {
      if (call.formula.similarity) kernel = similarity_tile<L, T>;
    }
    if (call.grad_pred.data) kernel = loss_tile<L, T, kByPredOnly<T>>;
    if (call.grad_target.data) kernel = loss_tile<L, T, kByBoth>;
  });
  return kernel;
}

struct ChunkTotal {
  double sum;
  int64_t count;
  bool negative_target;
};

// Writes the per-pair losses and the gradients that are asked for, and returns the total.
// adjust(tile, rows) may change a tile's gradients before they are stored.
template <class T, class Adjust>
ChunkTotal evaluate_pairs(const PairCall& call, const Output& losses, int64_t threads,
                          Adjust adjust) {
  const PairKernel<T> kernel = kernel_for<T>(call);
  const int columns = call.pred.columns;
  prefer_huge_pages(losses, call.rows);
  prefer_huge_pages(call.grad_pred, call.rows * columns);
  prefer_huge_pages(call.grad_target, call.rows * columns);
  const Chunks chunks(call.rows);
  ChunkTotal of_chunk[Chunks::kMost];
  run_tasks(chunks.count, threads, [&](int64_t chunk) {
    Totals<T> totals;
    const auto evaluate = [&](PairTile<T>& tile, const auto& rows) {
      kernel(call.formula, tile, rows.count, totals);
      adjust(tile, rows);
      store(tile.losses, 1, rows, losses);
      store(tile.pred, columns, rows, call.grad_pred);
      store(tile.target, columns, rows, call.grad_target);
    };
    const auto skip = [&](RowRange range) {
      store_zeros(1, range.first, range.count, losses);
      store_zeros(columns, range.first, range.count, call.grad_pred);
      store_zeros(columns, range.first, range.count, call.grad_target);
    };
    for_weighted_rows<T>(call, chunks.begin(chunk), chunks.end(chunk), evaluate, skip);
    of_chunk[chunk] = {0, 0, any(totals.negative_target)};
    for (int lane = 0; lane < Lanes<T>::kCount; ++lane) {
      of_chunk[chunk].sum += totals.sum[lane];
      of_chunk[chunk].count += totals.count[lane];
    }
  });

  ChunkTotal all{};
  for (int64_t chunk = 0; chunk < chunks.count; ++chunk) {
    all.sum += of_chunk[chunk].sum;
    all.count += of_chunk[chunk].count;
    all.negative_target |= of_chunk[chunk].negative_target;
  }
  return all;
}

template <class T>
ForwardResult forward(const ForwardCall& call, int64_t threads) {
  const Output losses = call.reduce ? Output{} : call.loss;
  const ChunkTotal total = evaluate_pairs<T>(call, losses, threads, [](auto&, const auto&) {});
  const T divisor = divisor_value<T>(call.divisor, total.count);
  if (call.reduce) *static_cast<T*>(call.loss.data) = divisor == 0 ? 0 : T(total.sum / divisor);
  return {divisor, total.negative_target};
}

template <class T>
void backward(const BackwardCall& call, int64_t threads) {
  const T divisor = divisor_value<T>(call.divisor, 0), per_divisor = 1 / divisor;
  if (divisor == 0) {
    store_zeros(call.pred.columns, 0, call.rows, call.grad_pred);
    return store_zeros(call.pred.columns, 0, call.rows, call.grad_target);
  }
  evaluate_pairs<T>(call, Output{}, threads, [&](PairTile<T>& tile, const auto& rows) {
    Tile<T, 1> incoming;
    load(call.incoming, rows, incoming);
    if (call.grad_pred.data)
      scale_tile(tile.pred, call.pred.columns, rows.count, incoming, per_divisor);
    if (call.grad_target.data)
      scale_tile(tile.target, call.pred.columns, rows.count, incoming, per_divisor);
  });
}

}  // namespace boxloss::BOXLOSS_TARGET
