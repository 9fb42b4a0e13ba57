// The call of a building block.
#pragma once

#include <vector>

#include "binding/catalogue.h"

namespace boxloss {

inline void block(const Backend& backend, int64_t queue, bool wide, std::string_view name,
                  std::string_view format, py::object shape, const py::list& inputs,
                  const py::list& outputs) {
  const Integers leading(std::move(shape));
  const Rows rows{leading, leading.size()};
  BlockCall call{0, format_named<BOXLOSS_TARGET::Rotated>(format), rows.count(), {}, {}};
  std::vector<Tensor> tensors;
  visit_named(BOXLOSS_TARGET::Blocks{}, name, [&](auto block, int index) {
    call.index = index;
    for (size_t i = 0; i < std::size(call.inputs) && block.kInputs[i]; ++i) {
      call.inputs[i] = tensors.emplace_back(inputs[i]).input(rows, block.kInputs[i]);
    }
    for (size_t i = 0; i < std::size(call.outputs) && block.kOutputs[i]; ++i) {
      call.outputs[i] = output_of(outputs[i]);
    }
  });
  if (call.rows) run(backend.block, call, {wide, queue}, call.rows);
}

inline void bind_blocks(py::class_<Backend>& backend) { backend.def("block", block); }

}  // namespace boxloss
