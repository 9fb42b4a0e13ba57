// The calls on every pair of two sets.
#pragma once

#include "binding/catalogue.h"

namespace boxloss {

// The two have the same batch dimensions, and neither is empty.
inline MatrixCall matrix_call(const Settings& settings, Tensor& a, Tensor& b, py::handle values) {
  require(settings.pairwise, "not a pairwise metric");
  const Rows a_rows = Rows::before_columns(a.shape), b_rows = Rows::before_columns(b.shape);
  require(a_rows.dims > 0 && b_rows.dims > 0 && a_rows.count() && b_rows.count(),
          "expected sets of boxes");
  const int64_t a_count = a_rows.shape[a_rows.dims - 1], b_count = b_rows.shape[b_rows.dims - 1];
  require(a_rows.count() / a_count == b_rows.count() / b_count, "batches differ");
  return {settings.formula, a_rows.count() / a_count,          a_count,
          b_count,          a.input(a_rows, settings.columns), b.input(b_rows, settings.columns),
          output_of(values)};
}

inline int64_t pair_count(const MatrixCall& call) {
  return call.batches * call.a_rows * call.b_rows;
}

inline void pairwise(const Backend& backend, int64_t queue, const Settings& settings,
                     py::handle a_object, py::handle b_object, py::handle values) {
  Tensor a(a_object), b(b_object);
  const MatrixCall call = matrix_call(settings, a, b, values);
  run(backend.pairwise, call, {settings.wide, queue}, pair_count(call));
}

inline void top_overlaps(const Backend& backend, int64_t queue, const Settings& settings,
                         py::handle a_object, py::handle b_object, int64_t k, py::handle values,
                         py::handle indices, py::handle scratch) {
  Tensor a(a_object), b(b_object);
  const TopCall call{matrix_call(settings, a, b, values), k,
                     static_cast<int64_t*>(data_of(indices)), data_of(scratch)};
  require(0 < k && k <= call.b_rows, "wrong k");
  run(backend.top_overlaps, call, {settings.wide, queue}, pair_count(call));
}

inline int64_t top_scratch(const Backend& backend, int64_t batches, int64_t a_rows, int64_t b_rows,
                           int64_t k) {
  return backend.top_scratch({{{}, batches, a_rows, b_rows}, k});
}

inline void bind_matrices(py::class_<Backend>& backend) {
  backend.def("pairwise", pairwise)
      .def("top_overlaps", top_overlaps)
      .def("top_scratch", top_scratch);
}

}  // namespace boxloss
