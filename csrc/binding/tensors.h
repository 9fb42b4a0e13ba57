// Reads tensors through their Python attributes, so that nothing of torch is linked.
// The checks here keep kernels inside their tensors; boxloss/_core/checks.py validates arguments.
#pragma once

#include <iterator>

#include "backend.h"
#include "binding/torch.h"

namespace boxloss {

inline void require(bool condition, const char* what) {
  if (!condition) throw py::value_error(std::string("boxloss kernel: ") + what);
}

// A tuple of integers, such as a shape or strides.
class Integers {
 public:
  Integers() = default;
  explicit Integers(py::object tuple) : tuple_(std::move(tuple)) {
    require(PyTuple_Check(tuple_.ptr()), "expected a tuple of sizes");
  }

  int size() const { return int(PyTuple_GET_SIZE(tuple_.ptr())); }
  int64_t operator[](int i) const { return PyLong_AsLongLong(PyTuple_GET_ITEM(tuple_.ptr(), i)); }
  py::object first(int count) const { return owned(PyTuple_GetSlice(tuple_.ptr(), 0, count)); }

 private:
  py::object tuple_;
};

// The leading dimensions of a call, which its tensors broadcast to.
struct Rows {
  Integers shape;
  int dims;

  static Rows before_columns(const Integers& shape) { return {shape, shape.size() - 1}; }

  int64_t count() const {
    int64_t product = 1;
    for (int dim = 0; dim < dims; ++dim) product *= shape[dim];
    return product;
  }
};

inline void* data_of(py::handle tensor) {
  if (tensor.is_none()) return nullptr;
  const py::object address =
      owned(PyObject_CallMethodNoArgs(tensor.ptr(), Torch::get().data_ptr.ptr()));
  return PyLong_AsVoidPtr(address.ptr());
}

inline DType dtype_of(py::handle tensor) {
  const Torch& torch = Torch::get();
  const py::object type = tensor.attr(torch.dtype);
  size_t index = 0;
  while (index < std::size(torch.dtypes) && !type.is(torch.dtypes[index])) ++index;
  require(index < std::size(torch.dtypes), "unknown dtype");
  return DType(index);
}

inline Output output_of(py::handle tensor) {
  return tensor.is_none() ? Output{} : Output{data_of(tensor), dtype_of(tensor)};
}

// A tensor, or None.
class Tensor {
 public:
  Integers shape;
  DType dtype = DType::kFloat32;

  explicit Tensor(py::handle tensor) : tensor_(py::reinterpret_borrow<py::object>(tensor)) {
    if (tensor.is_none()) return;
    shape = Integers(tensor.attr(Torch::get().shape));
    dtype = dtype_of(tensor);
  }

  explicit operator bool() const { return !tensor_.is_none(); }

  // `columns` is the size of the last dimension, or 0 if every dimension is a leading one.
  // The result is valid while this object lives.
  Input input(const Rows& rows, int columns) {
    const Integers strides(
        owned(PyObject_CallMethodNoArgs(tensor_.ptr(), Torch::get().stride.ptr())));
    const int leading = shape.size() - (columns > 0);
    require(leading >= 0 && leading <= rows.dims, "wrong number of dimensions");
    require(!columns || shape[leading] == columns, "wrong number of columns");
    Input input{
        data_of(tensor_), dtype, columns ? columns : 1, 0, columns ? strides[leading] : 0, {}, {}};
    for (int dim = rows.dims - 1, own = leading - 1; dim >= 0; --dim, --own) {
      const int64_t size = rows.shape[dim], own_size = own < 0 ? 1 : shape[own];
      require(own_size == size || own_size == 1, "shapes do not broadcast");
      if (size == 1 || append(input, size, own_size == 1 ? 0 : strides[own])) continue;
      return input_from_copy(rows, columns);
    }
    if (!input.dims) append(input, 1, 0);
    return input;
  }

 private:
  // Adds the next outer dimension, merged into the last one if it continues it. False if full.
  static bool append(Input& input, int64_t size, int64_t stride) {
    const int last = input.dims - 1;
    if (last >= 0 && stride == input.size[last] * input.stride[last]) {
      input.size[last] *= size;
      return true;
    }
    if (input.dims == kMaxDims) return false;
    input.size[input.dims] = size;
    input.stride[input.dims++] = stride;
    return true;
  }

  // For a tensor with more strides than a kernel follows.
  Input input_from_copy(const Rows& rows, int columns) {
    if (!rows.count()) return {nullptr, dtype, columns, 1, 1, {}, {}};
    py::list sizes(rows.shape.first(rows.dims));
    if (columns) sizes.append(columns);
    copy_ = tensor_.attr("expand")(sizes).attr("contiguous")();
    return Tensor(copy_).input(rows, columns);
  }

  py::object tensor_, copy_;
};

// Runs Python's signal handlers. If one raises, the error stays set for this thread.
inline bool signal_raised() {
  const py::gil_scoped_acquire acquire;
  return PyErr_CheckSignals() != 0;
}

// Short calls keep the GIL: waiting to get it back can take far longer than they do.
template <class Call, class Result>
Result run(Result (*function)(const Call&, Launch), const Call& call, Launch launch, int64_t work) {
  if (work <= 16384) return function(call, launch);
  try {
    const py::gil_scoped_release release;
    return function(call, {launch.wide, launch.queue, signal_raised});
  } catch (const Interruption&) {
    throw py::error_already_set();
  }
}

}  // namespace boxloss
