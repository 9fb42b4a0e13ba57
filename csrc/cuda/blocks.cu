// The kernel of every building block, forward and backward.
#include "blocks/list.h"
#include "cuda/backend.h"
#include "cuda/rows.h"

namespace boxloss::BOXLOSS_TARGET {

// Each tensor goes through the one stage in turn; these kernels are not worth more shared memory.
template <int kColumns, class T>
BOXLOSS_INLINE void read_tile(const Input& input, RowTile tile, void* shared, Lanes<T>* row) {
  if constexpr (kColumns > 0) {
    auto& stage = *static_cast<Stage<T, kColumns>*>(shared);
    const RowReader<T, kColumns> reader(input, tile);
    __syncthreads();
    reader.share(stage);
    __syncthreads();
    if (tile.has_row()) reader.read(stage, row);
  }
}

template <int kColumns, class T>
BOXLOSS_INLINE void write_tile(const Lanes<T>* row, RowTile tile, void* shared,
                               const Output& output) {
  if constexpr (kColumns > 0) {
    auto& stage = *static_cast<Stage<T, kColumns>*>(shared);
    const RowWriter<T, kColumns> writer(output, tile);
    __syncthreads();
    writer.write(row, stage);
    __syncthreads();
    writer.flush(stage);
  }
}

template <class Block, class T>
__global__ void __launch_bounds__(kThreads, resident_blocks<T>(3))
    block_kernel(const __grid_constant__ BlockCall call) {
  __shared__ Stage<T, kMaxColumns> stage;
  for (RowTile tile = first_tile(call.rows); tile.first < tile.end; advance(tile)) {
    Lanes<T> in[3][kMaxColumns] = {}, out[2][kMaxColumns];
    read_tile<Block::kInputs[0]>(call.inputs[0], tile, &stage, in[0]);
    read_tile<Block::kInputs[1]>(call.inputs[1], tile, &stage, in[1]);
    read_tile<Block::kInputs[2]>(call.inputs[2], tile, &stage, in[2]);
    Block::apply(in, call.format, out);
    write_tile<Block::kOutputs[0]>(out[0], tile, &stage, call.outputs[0]);
    write_tile<Block::kOutputs[1]>(out[1], tile, &stage, call.outputs[1]);
  }
}

template <class T>
void block(const BlockCall& call, int64_t stream) {
  visit(Blocks{}, call.index, [&](auto block) {
    using Block = decltype(block);
    BlockCall staged = call;
    for (Input& input : staged.inputs) plan_stage<T>(input);
    for (int i = 0; i < 2; ++i) plan_stage<T>(staged.outputs[i], Block::kOutputs[i]);
    launch(block_kernel<Block, T>, blocks_for_rows(call.rows), stream, staged);
  });
}

template void block<float>(const BlockCall&, int64_t);
template void block<double>(const BlockCall&, int64_t);

}  // namespace boxloss::BOXLOSS_TARGET
