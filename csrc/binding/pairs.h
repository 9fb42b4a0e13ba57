// The calls on aligned pairs. With a few hundred pairs these lines are most of a step's time, so
// forward checks its tensors and allocates its results here and not in Python.
#pragma once

#include "binding/catalogue.h"

namespace boxloss {

class PairArguments {
 public:
  Tensor pred, target, weight;
  Rows rows;
  DType arithmetic;
  PairCall call;

  // `shape` is what an overlap's boxes broadcast to, and None for a loss. `divisor` is a float, a
  // tensor, or None for the number of pairs that count.
  PairArguments(const py::tuple& spec, py::handle shape, py::handle pred_object,
                py::handle target_object, py::handle weight_object, py::handle divisor)
      : pred(pred_object),
        target(target_object),
        weight(weight_object),
        rows(Rows::before_columns(shape.is_none() ? pred.shape
                                                  : Integers(shape.cast<py::tuple>()))) {
    const bool wide = pred.dtype == DType::kFloat64 || target.dtype == DType::kFloat64 ||
                      weight.dtype == DType::kFloat64;
    arithmetic = wide ? DType::kFloat64 : DType::kFloat32;
    const Formula formula = formula_of(spec, wide);
    require(formula.similarity ? pred.dtype != DType::kBool : pred.is_float(), "wrong dtype");
    require(target.dtype != DType::kBool && weight.dtype <= DType::kBool, "wrong dtype");
    const bool on_cpu = pred.is_cpu();
    for (const Tensor* other : {&target, &weight}) {
      require(!*other || (on_cpu ? other->is_cpu() : other->device().equal(pred.device())),
              "wrong device");
    }
    const int columns = kLossEntries[formula.index].columns;
    call = {formula,
            rows.count(),
            pred.input(rows, columns),
            target.input(rows, columns),
            weight ? weight_input(columns) : Input{},
            divisor_of(divisor),
            {},
            {}};
  }

  Launch launch(int64_t queue) const { return {arithmetic == DType::kFloat64, queue}; }

 private:
  Input weight_input(int box_columns) {
    const bool per_pair = weight.shape.size() <= rows.dims;
    const int64_t columns = per_pair ? 0 : weight.shape[rows.dims];
    require(rows.leads(weight.shape) && (per_pair || columns == 1 || columns == box_columns),
            "wrong shape of weight");
    return weight.input(rows, int(columns));
  }

  static Divisor divisor_of(py::handle divisor) {
    if (divisor.is_none()) return {Divisor::kCount, {}, nullptr, 0};
    if (PyFloat_Check(divisor.ptr()))
      return {Divisor::kNumber, {}, nullptr, divisor.cast<double>()};
    return {Divisor::kTensor, Tensor(divisor).dtype, data_of(divisor), 0};
  }
};

// Returns the loss, the divisor, whether a target was seen to be negative, and two gradients for
// `rescale` or None. A gradient is kept only on the CPU, and only if it needs no rounding or sum.
inline py::tuple forward(const Backend& backend, int64_t queue, const py::tuple& spec,
                         py::handle shape, py::handle pred, py::handle target, py::handle weight,
                         py::object divisor, bool reduce, bool needs_pred, bool needs_target) {
  const PairArguments arguments(spec, shape, pred, target, weight, divisor);
  const Rows& rows = arguments.rows;
  const DType arithmetic = arguments.arithmetic;
  const bool on_host = backend.rescale != nullptr;
  ForwardCall call{arguments.call, reduce, {}, nullptr, nullptr};

  const py::object loss =
      reduce && on_host
          ? owned(PyObject_CallOneArg(Torch::get().empty_like.ptr(),
                                      Torch::get().host_scalars[int(arithmetic)].ptr()))
          : arguments.pred.new_empty(rows.shape.first(reduce ? 0 : rows.dims), arithmetic);
  call.loss = {data_of(loss), arithmetic};

  py::object grad_pred = py::none(), grad_target = py::none(), scratch = py::none();
  const auto keepable = [&](const Tensor& boxes) {
    return boxes.dtype == arithmetic && boxes.shape.size() > rows.dims && rows.leads(boxes.shape);
  };
  if (on_host && !call.formula.similarity && (!needs_pred || keepable(arguments.pred)) &&
      (!needs_target || keepable(arguments.target))) {
    if (needs_pred) grad_pred = arguments.pred.new_alike(call.pred);
    if (needs_target) grad_target = arguments.target.new_alike(call.target);
    call.grad_pred = {data_of(grad_pred), arithmetic};
    call.grad_target = {data_of(grad_target), arithmetic};
  }
  const bool divisor_is_known = call.divisor.source == Divisor::kNumber;
  py::object divisor_used = divisor;
  if (reduce && !on_host) {
    const int64_t bytes = backend.forward_scratch(call.rows);
    if (bytes) scratch = arguments.pred.new_empty(py::int_(bytes), DType::kUInt8);
    if (!divisor_is_known) divisor_used = arguments.pred.new_empty(py::tuple(), arithmetic);
    call.scratch = data_of(scratch);
    call.divisor_used = divisor_is_known ? nullptr : data_of(divisor_used);
  }

  ForwardResult result{};
  if (call.rows || reduce) result = run(backend.forward, call, arguments.launch(queue), call.rows);
  if (on_host && !divisor_is_known) divisor_used = py::float_(result.divisor);
  return py::make_tuple(loss, divisor_used, result.negative_target, grad_pred, grad_target);
}

inline void rescale(const Backend& backend, int64_t queue, py::handle gradient_object,
                    py::handle incoming_object, double divisor) {
  require(backend.rescale, "this backend keeps no gradients");
  Tensor gradient(gradient_object), incoming(incoming_object);
  const Rows rows = Rows::before_columns(gradient.shape);
  const RescaleCall call{rows.count(), int(rows.shape[rows.dims]), divisor, incoming.input(rows, 0),
                         data_of(gradient_object)};
  if (call.rows) run(backend.rescale, call, {gradient.dtype == DType::kFloat64, queue}, call.rows);
}

inline void backward(const Backend& backend, int64_t queue, const py::tuple& spec, py::handle shape,
                     py::handle pred, py::handle target, py::handle weight, py::handle divisor,
                     py::handle incoming_object, py::handle grad_pred, py::handle grad_target) {
  const PairArguments arguments(spec, shape, pred, target, weight, divisor);
  Tensor incoming(incoming_object);
  BackwardCall call{arguments.call, incoming.input(arguments.rows, 0)};
  call.grad_pred = Tensor(grad_pred).output();
  call.grad_target = Tensor(grad_target).output();
  if (call.rows) run(backend.backward, call, arguments.launch(queue), call.rows);
}

}  // namespace boxloss
