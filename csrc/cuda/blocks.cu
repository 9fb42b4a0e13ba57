// The kernel of every building block, forward and backward.
#include "backend.h"
#include "blocks/list.h"
#include "cuda/rows.h"

namespace boxloss::BOXLOSS_TARGET {

template <class Block, class T>
__global__ void __launch_bounds__(kThreads, resident_blocks<T>(3))
    block_kernel(const __grid_constant__ BlockCall call) {
  constexpr int kIn[] = {Block::kInputs[0], Block::kInputs[1], Block::kInputs[2]};
  constexpr int kOut[] = {Block::kOutputs[0], Block::kOutputs[1]};
  __shared__ Stage<T, greater(kOut[0], kOut[1])> stage;
  for (WarpRows rows = WarpRows::first_of(call.rows); rows.remain(); rows.advance()) {
    Lanes<T> in[3][kMaxColumns] = {}, out[2][kMaxColumns];
    if (rows.has_row()) {
      read_row<T, kIn[0]>(call.inputs[0], rows.row(), in[0]);
      if constexpr (kIn[1] > 0) read_row<T, kIn[1]>(call.inputs[1], rows.row(), in[1]);
      if constexpr (kIn[2] > 0) read_row<T, kIn[2]>(call.inputs[2], rows.row(), in[2]);
    }
    Block::apply(in, call.format, out);
    if (call.outputs[0].data) stage.template write<kOut[0]>(out[0], call.outputs[0], rows);
    if constexpr (kOut[1] > 0) {
      if (call.outputs[1].data) stage.template write<kOut[1]>(out[1], call.outputs[1], rows);
    }
  }
}

void block(const BlockCall& call, Launch on) {
  visit(Blocks{}, call.index, [&](auto block) {
    using Block = decltype(block);
    launch(on.wide ? block_kernel<Block, double> : block_kernel<Block, float>,
           blocks_for_rows(call.rows), on.queue, call);
  });
}

}  // namespace boxloss::BOXLOSS_TARGET
