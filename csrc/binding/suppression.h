// The call that suppresses duplicate boxes.
#pragma once

#include "binding/catalogue.h"

namespace boxloss {

// `scores`, and `labels` and `order` unless they are None, have a value for each box. Neither
// `boxes` nor `kept` is empty.
inline void suppress(const Backend& backend, int64_t queue, const Settings& settings,
                     py::handle boxes_object, py::handle scores_object, py::handle labels_object,
                     py::handle order_object, double threshold, double min_score, bool fast,
                     int64_t max_kept, py::handle kept, py::handle scratch) {
  require(settings.pairwise, "not a pairwise metric");
  Tensor boxes(boxes_object), scores(scores_object), labels(labels_object), order(order_object);
  const Rows rows = Rows::before_columns(boxes.shape);
  require(rows.dims > 0 && rows.count() && max_kept > 0, "expected sets of boxes");
  require(scores.dtype <= DType::kBFloat16, "expected floating-point scores");
  const int64_t count = rows.shape[rows.dims - 1];
  require(count <= 1 << 30, "a set may have at most 2^30 boxes");
  const SuppressionCall call{settings.formula,
                             rows.count() / count,
                             count,
                             max_kept,
                             threshold,
                             min_score,
                             fast,
                             boxes.input(rows, settings.columns),
                             scores.input(rows, 0),
                             labels ? labels.input(rows, 0) : Input{},
                             order ? order.input(rows, 0) : Input{},
                             static_cast<int64_t*>(data_of(kept)),
                             data_of(scratch)};
  run(backend.suppress, call, {settings.wide, queue}, rows.count() * count / 64 + rows.count());
}

inline int64_t suppression_scratch(const Backend& backend, const Settings& settings,
                                   int64_t batches, int64_t rows) {
  return backend.suppression_scratch({settings.formula, batches, rows}, {settings.wide});
}

inline void bind_suppression(py::class_<Backend>& backend) {
  backend.def("suppress", suppress).def("suppression_scratch", suppression_scratch);
}

}  // namespace boxloss
