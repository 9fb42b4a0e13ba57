// The backward kernel of every loss. It works the gradient out afresh from the inputs, which moves
// no more memory than scaling a saved one would, and rounds to a 16-bit type only once.
#include "cuda/backend.h"
#include "cuda/pair_tile.h"
#include "losses/list.h"
#include "losses/rules.h"

namespace boxloss::BOXLOSS_TARGET {

template <class L, class T, unsigned kBy>
__global__ void __launch_bounds__(kThreads, resident_blocks<T>(kBy == kByBoth ? 2 : 3))
    backward_kernel(const __grid_constant__ BackwardCall call) {
  using V = Lanes<T>;
  constexpr int kColumns = L::Geometry::kColumns;
  __shared__ PairStages<T, kColumns> stages, gradient_stages;
  const Evaluator<L, T> evaluator(call.formula);
  const T divisor = divisor_value<T>(call.divisor, 0), per_divisor = 1 / divisor;
  for (RowTile tile = first_tile(call.rows); tile.first < tile.end; advance(tile)) {
    PairRow<T, kColumns> row;
    V incoming = 0, grad_pred[kColumns] = {}, grad_target[kColumns] = {};
    if (tile.has_row()) read_row<T, 1>(call.incoming, tile.row(), &incoming);
    if (row.load(call, tile, stages) && divisor != 0) {
      const auto pair =
          Prepared<typename L::Geometry, V>::of(row.pred, row.target, call.formula.format);
      const auto outcome = finish(pair, evaluator.template loss<kBy>(pair), row.weight,
                                  RuleSet::of<L>(call.formula));
      BOXLOSS_UNROLL
      for (int column = 0; column < kColumns; ++column) {
        grad_pred[column] = scaled(outcome.grad_pred[column], incoming * per_divisor);
        grad_target[column] = scaled(outcome.grad_target[column], incoming * per_divisor);
      }
    }
    const RowWriter<T, kColumns> pred(call.grad_pred, tile), target(call.grad_target, tile);
    pred.write(grad_pred, gradient_stages.pred);
    if constexpr (kBy == kByBoth) target.write(grad_target, gradient_stages.target);
    __syncthreads();
    pred.flush(gradient_stages.pred);
    if constexpr (kBy == kByBoth) target.flush(gradient_stages.target);
  }
}

template <class T>
void backward(const BackwardCall& call, int64_t stream) {
  visit(Losses{}, call.formula.index, [&](auto loss) {
    using L = decltype(loss);
    auto* kernel = backward_kernel<L, T, kByPredOnly<T>>;
    if (call.grad_target.data) kernel = backward_kernel<L, T, kByBoth>;
    launch(kernel, blocks_for_rows(call.rows), stream, with_stages<T>(call));
  });
}

template void backward<float>(const BackwardCall&, int64_t);
template void backward<double>(const BackwardCall&, int64_t);

}  // namespace boxloss::BOXLOSS_TARGET
