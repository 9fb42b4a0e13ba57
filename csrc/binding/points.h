// The call that finds the box around each point.
#pragma once

#include "binding/catalogue.h"

namespace boxloss {

// The settings are those of any metric on the boxes' kind. The two tensors have the same batch
// dimensions, and neither is empty.
inline void points_in_boxes(const Backend& backend, int64_t queue, const Settings& settings,
                            py::handle points_object, py::handle boxes_object, py::handle indices,
                            py::handle scratch) {
  Tensor points(points_object), boxes(boxes_object);
  const Rows point_rows = Rows::before_columns(points.shape);
  const Rows box_rows = Rows::before_columns(boxes.shape);
  require(point_rows.dims > 0 && box_rows.dims > 0 && point_rows.count() && box_rows.count(),
          "expected sets of points and boxes");
  int axes = 0;
  visit(BOXLOSS_TARGET::Kinds{}, settings.formula.kind, [&](auto kind) { axes = kind.kAxes; });
  const int64_t point_count = point_rows.shape[point_rows.dims - 1];
  const PointsCall call{settings.formula.kind,
                        settings.formula.format,
                        point_rows.count() / point_count,
                        point_count,
                        box_rows.shape[box_rows.dims - 1],
                        points.input(point_rows, axes),
                        boxes.input(box_rows, settings.columns),
                        static_cast<int64_t*>(data_of(indices)),
                        data_of(scratch)};
  require(call.batches * call.box_rows == box_rows.count(), "batches differ");
  require(call.box_rows <= 1 << 30, "a set may have at most 2^30 boxes");
  run(backend.points_in_boxes, call, {settings.wide, queue}, point_rows.count() * call.box_rows);
}

inline int64_t points_scratch(const Backend& backend, const Settings& settings, int64_t batches,
                              int64_t box_rows) {
  return backend.points_scratch({settings.formula.kind, {}, batches, 0, box_rows}, {settings.wide});
}

inline void bind_points(py::class_<Backend>& backend) {
  backend.def("points_in_boxes", points_in_boxes).def("points_scratch", points_scratch);
}

}  // namespace boxloss
