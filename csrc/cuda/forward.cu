// The forward kernel of every loss: weights, losses and their reduction in one launch.
#include "cuda/backend.h"
#include "cuda/pair_tile.h"
#include "cuda/reduction.h"
#include "losses/list.h"
#include "losses/rules.h"

namespace boxloss::BOXLOSS_TARGET {

template <class L, class T>
__global__ void __launch_bounds__(kThreads, resident_blocks<T>(L::Geometry::kColumns == 4 ? 4 : 3))
    forward_kernel(const __grid_constant__ ForwardCall call) {
  constexpr int kColumns = L::Geometry::kColumns;
  __shared__ PairStages<T, kColumns> stages;
  const Evaluator<L, T> evaluator(call.formula);
  T* const result = static_cast<T*>(call.loss.data);
  RunningSum<T> running;
  unsigned count = 0;
  for (RowTile tile = first_tile(call.rows); tile.first < tile.end; advance(tile)) {
    PairRow<T, kColumns> row;
    T value = 0;
    if (row.load(call, tile, stages)) {
      const auto pair =
          Prepared<typename L::Geometry, Lanes<T>>::of(row.pred, row.target, call.formula.format);
      if (L::kUse != Use::kLoss && call.formula.similarity) {
        value = evaluator.similarity(pair).real;
      } else {
        const auto outcome = finish(pair, evaluator.template loss<kByNothing>(pair), row.weight,
                                    RuleSet::of<L>(call.formula));
        value = outcome.loss.real;
        count += outcome.counted;
      }
    }
    running.add(value);
    if (!call.reduce && tile.has_row()) result[tile.row()] = value;
  }

  Total<T> total{running.sum, count};
  if (call.reduce && grid_total(total, call.scratch)) {
    const T divisor = divisor_value<T>(call.divisor, total.count);
    *result = divisor == 0 ? 0 : total.sum / divisor;
    if (call.divisor_used) *static_cast<T*>(call.divisor_used) = divisor;
  }
}

int64_t forward_scratch(int64_t rows) { return scratch_bytes(blocks_for_rows(rows)); }

template <class T>
ForwardResult forward(const ForwardCall& call, int64_t stream) {
  const int blocks = blocks_for_rows(call.rows);
  if (call.reduce && blocks > 1) {
    check(cudaMemsetAsync(call.scratch, 0, sizeof(unsigned), stream_of(stream)),
          "zeroing the reduction's counter");
  }
  visit(Losses{}, call.formula.index, [&](auto loss) {
    launch(forward_kernel<decltype(loss), T>, blocks, stream, with_stages<T>(call));
  });
  return {};
}

template ForwardResult forward<float>(const ForwardCall&, int64_t);
template ForwardResult forward<double>(const ForwardCall&, int64_t);

}  // namespace boxloss::BOXLOSS_TARGET
