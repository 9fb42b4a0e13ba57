// The label assigners. Anchors and objects have the same batch dimensions, and neither is empty.
#pragma once

#include "binding/matrices.h"

namespace boxloss {

// One call, with its tensors kept alive.
struct Assignment {
  Tensor anchors, objects;
  AssignCall call;

  Assignment(AssignCall::Rule rule, const Settings& settings, py::handle anchors_object,
             py::handle objects_object, py::handle index, py::handle quality)
      : anchors(anchors_object),
        objects(objects_object),
        call{matrix_call(settings, anchors, objects, quality), rule,
             static_cast<int64_t*>(data_of(index))} {
    require(call.a_rows < INT32_MAX && call.b_rows < INT32_MAX, "too many boxes in a set");
  }

  // `allocate` gives a tensor of so many bytes. Returns whether an object is known to be faulty.
  bool run(const Backend& backend, Launch launch, py::handle allocate) {
    require(call.b_rows * call.claims() < INT32_MAX, "too many objects in a set for this k");
    const py::object scratch = allocate(backend.assign_scratch(call, launch));
    call.scratch = data_of(scratch);
    return boxloss::run(backend.assign, call, launch, pair_count(call));
  }
};

inline bool max_iou(const Backend& backend, int64_t queue, const Settings& settings,
                    py::handle anchors, py::handle objects, py::handle index, py::handle quality,
                    py::handle allocate, double positive, double negative, double rescue) {
  Assignment assignment(AssignCall::kMaxIoU, settings, anchors, objects, index, quality);
  assignment.call.max_iou = {positive, negative, rescue};
  return assignment.run(backend, {settings.wide, queue}, allocate);
}

inline bool atss(const Backend& backend, int64_t queue, const Settings& settings,
                 py::handle anchors, py::handle objects, py::handle index, py::handle quality,
                 py::handle allocate, py::object level_sizes, int64_t k) {
  Assignment assignment(AssignCall::kAtss, settings, anchors, objects, index, quality);
  const Integers sizes(std::move(level_sizes));
  require(sizes.size() <= kMaxLevels && k > 0, "wrong levels or k");
  auto& [levels, first_anchor, first_claim] = assignment.call.atss;
  for (; levels < sizes.size(); ++levels) {
    const int64_t size = sizes[levels];
    require(0 < size && size <= assignment.call.a_rows - first_anchor[levels], "wrong level sizes");
    first_anchor[levels + 1] = first_anchor[levels] + int32_t(size);
    first_claim[levels + 1] = first_claim[levels] + int32_t(k < size ? k : size);
  }
  require(first_anchor[levels] == assignment.call.a_rows, "wrong level sizes");
  return assignment.run(backend, {settings.wide, queue}, allocate);
}

inline bool task_aligned(const Backend& backend, int64_t queue, const Settings& settings,
                         py::handle pred, py::handle objects, py::handle index, py::handle quality,
                         py::handle allocate, py::handle scores_object, py::handle points_object,
                         py::handle labels_object, int32_t k, int32_t keep, double alpha,
                         double beta, double min_side) {
  Assignment assignment(AssignCall::kTaskAligned, settings, pred, objects, index, quality);
  Tensor scores(scores_object), points(points_object), labels(labels_object);
  const Rows rows = Rows::before_columns(assignment.anchors.shape);
  const int64_t classes = scores.shape[scores.shape.size() - 1];
  require(k > 0 && keep >= 0 && 0 < classes && classes <= 1 << 24, "wrong k, keep or classes");
  int axes = 0;
  visit(BOXLOSS_TARGET::Kinds{}, settings.formula.kind, [&](auto kind) { axes = kind.kAxes; });
  assignment.call.task_aligned = {scores.input(rows, int(classes)),
                                  points.input(rows, axes),
                                  labels.input(Rows::before_columns(assignment.objects.shape), 0),
                                  k,
                                  keep,
                                  alpha,
                                  beta,
                                  min_side};
  return assignment.run(backend, {settings.wide, queue}, allocate);
}

inline void bind_assign(py::class_<Backend>& backend) {
  backend.def("max_iou", max_iou).def("atss", atss).def("task_aligned", task_aligned);
}

}  // namespace boxloss
