// Loads a block's pairs, for the forward and the backward kernel.
#pragma once

#include "cuda/rows.h"

namespace boxloss::BOXLOSS_TARGET {

template <class T, int kColumns>
struct PairStages {
  Stage<T, kColumns> pred, target;
};

template <class T, class Call>
Call with_stages(Call call) {
  plan_stage<T>(call.pred);
  plan_stage<T>(call.target);
  plan_stage<T>(call.grad_pred, call.pred.columns);
  plan_stage<T>(call.grad_target, call.pred.columns);
  return call;
}

template <class T, int kColumns>
struct PairRow {
  using V = Lanes<T>;

  V pred[kColumns], target[kColumns], weight;

  // Every thread calls this; it is true in those that have a row with a weight. A tile without
  // any weight is not read at all. The first barrier also ends the last tile's use of `stages`.
  BOXLOSS_INLINE bool load(const PairCall& call, RowTile tile, PairStages<T, kColumns>& stages) {
    weight = tile.has_row() ? read_weight(call.weight, tile.row()) : V(0);
    if (!__syncthreads_or(weight != 0)) return false;
    const RowReader<T, kColumns> pred_reader(call.pred, tile), target_reader(call.target, tile);
    pred_reader.share(stages.pred);
    target_reader.share(stages.target);
    __syncthreads();
    if (weight == 0) return false;
    pred_reader.read(stages.pred, pred);
    target_reader.read(stages.target, target);
    return true;
  }

 private:
  static BOXLOSS_INLINE V read_weight(const Input& input, int64_t row) {
    if (!input.columns) return 1;
    V columns[kColumns];
    if (input.columns == 1) {
      read_row<T, 1>(input, row, columns);
      return columns[0];
    }
    read_row<T, kColumns>(input, row, columns);
    V sum = columns[0];
    BOXLOSS_UNROLL
    for (int column = 1; column < kColumns; ++column) sum = sum + columns[column];
    return sum / kColumns;
  }
};

}  // namespace boxloss::BOXLOSS_TARGET
