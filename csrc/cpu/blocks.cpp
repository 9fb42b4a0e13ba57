// Drives a building block over its rows.
#include "backend.h"
#include "blocks/list.h"
#include "cpu/pages.h"
#include "cpu/threads.h"
#include "cpu/tile.h"

namespace boxloss::BOXLOSS_TARGET {

template <class Block, class T>
void block_tile(const BlockCall& call, RowRange range) {
  using V = Lanes<T>;
  Tile<T> inputs[3], outputs[2];
  for (int i = 0; i < 3 && Block::kInputs[i]; ++i) load(call.inputs[i], range, inputs[i]);
  for (int row = 0; row < range.count; row += V::kCount) {
    V in[3][kMaxColumns], out[2][kMaxColumns];
    BOXLOSS_UNROLL
    for (int i = 0; i < 3; ++i) {
      BOXLOSS_UNROLL
      for (int column = 0; column < Block::kInputs[i]; ++column) {
        in[i][column] = inputs[i].get(column, row);
      }
    }
    Block::apply(in, call.format, out);
    BOXLOSS_UNROLL
    for (int i = 0; i < 2; ++i) {
      BOXLOSS_UNROLL
      for (int column = 0; column < Block::kOutputs[i]; ++column) {
        outputs[i].set(column, row, out[i][column]);
      }
    }
  }
  for (int i = 0; i < 2; ++i) store(outputs[i], Block::kOutputs[i], range, call.outputs[i]);
}

void block(const BlockCall& call, Launch launch) {
  void (*kernel)(const BlockCall&, RowRange) = nullptr;
  visit(Blocks{}, call.index, [&](auto block) {
    kernel = launch.wide ? block_tile<decltype(block), double> : block_tile<decltype(block), float>;
    for (int i = 0; i < 2; ++i) prefer_huge_pages(call.outputs[i], call.rows * block.kOutputs[i]);
  });
  const Chunks chunks(call.rows);
  run_tasks(chunks.count, launch, [&](int64_t chunk) {
    const int64_t end = chunks.end(chunk);
    for (int64_t first = chunks.begin(chunk); first < end; first += kTileRows) {
      kernel(call, {first, int(lesser<int64_t>(kTileRows, end - first))});
    }
  });
}

}  // namespace boxloss::BOXLOSS_TARGET
