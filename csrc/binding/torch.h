// The few things of PyTorch's Python interface that the binding calls, looked up once.
#pragma once

#include <pybind11/pybind11.h>

#include "call.h"

namespace boxloss {

namespace py = pybind11;

inline py::object owned(PyObject* result) {
  if (!result) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(result);
}

// Its handles live as long as the process.
struct Torch {
  static py::handle name(const char* text) { return PyUnicode_InternFromString(text); }
  static py::handle member(const char* text) {
    return py::object(py::module_::import("torch").attr(text)).release();
  }

  py::handle shape = name("shape"), stride = name("stride"), dtype = name("dtype");
  py::handle data_ptr = name("data_ptr");

  // In the order of DType.
  py::handle dtypes[13] = {
      member("float32"), member("float64"), member("float16"), member("bfloat16"), member("bool"),
      member("uint8"),   member("int8"),    member("uint16"),  member("int16"),    member("uint32"),
      member("int32"),   member("uint64"),  member("int64")};

  // First called on import.
  static const Torch& get() {
    static const Torch torch;
    return torch;
  }
};

}  // namespace boxloss
