// boxloss._C: turns tensors into the calls of call.h.
#include <vector>

#include "binding/pairs.h"

namespace boxloss {

// clang-format off
namespace baseline { extern const Backend kBackend; }
namespace avx2 { extern const Backend kBackend; }
namespace avx512 { extern const Backend kBackend; }
namespace cuda { extern const Backend kBackend; const char* problem(); }
// clang-format on

namespace {

using py::handle;

void block(const Backend& backend, int64_t queue, bool wide, std::string_view name,
           std::string_view format, py::object shape, const py::list& inputs,
           const py::list& outputs) {
  const Integers leading(std::move(shape));
  const Rows rows{leading, leading.size()};
  BlockCall call{index_of(kBlockEntries, name), format_named(format), rows.count(), {}, {}};
  const BlockEntry& entry = kBlockEntries[call.index];
  std::vector<Tensor> tensors;
  for (size_t i = 0; i < std::size(call.inputs) && entry.inputs[i]; ++i) {
    call.inputs[i] = tensors.emplace_back(inputs[i]).input(rows, entry.inputs[i]);
  }
  for (size_t i = 0; i < std::size(call.outputs) && entry.outputs[i]; ++i) {
    call.outputs[i] = Tensor(outputs[i]).output();
  }
  if (call.rows) run(backend.block, call, {wide, queue}, call.rows);
}

// `a` and `b` have the same batch dimensions. With `indices` this is top_overlaps, else pairwise.
void matrix(const Backend& backend, int64_t queue, bool wide, const py::tuple& spec,
            handle a_object, handle b_object, handle values, int64_t k, handle indices,
            handle scratch) {
  const Formula formula = formula_of(spec, wide);
  const LossEntry& entry = kLossEntries[formula.index];
  require(entry.use == BOXLOSS_TARGET::Use::kPairwise, "not a pairwise metric");
  Tensor a(a_object), b(b_object);
  const Rows a_rows = Rows::before_columns(a.shape), b_rows = Rows::before_columns(b.shape);
  require(a_rows.dims > 0 && b_rows.dims > 0, "expected sets of boxes");
  if (!a_rows.count() || !b_rows.count()) return;
  const int64_t a_count = a_rows.shape[a_rows.dims - 1], b_count = b_rows.shape[b_rows.dims - 1];
  require(a_rows.count() / a_count == b_rows.count() / b_count, "batches differ");
  const MatrixCall call{formula,
                        a_rows.count() / a_count,
                        a_count,
                        b_count,
                        k,
                        a.input(a_rows, entry.columns),
                        b.input(b_rows, entry.columns),
                        data_of(values),
                        static_cast<int64_t*>(data_of(indices)),
                        data_of(scratch)};
  run(call.indices ? backend.top_overlaps : backend.pairwise, call, {wide, queue},
      a_rows.count() * b_count);
}

// Those that this processor can run, slowest first.
py::dict cpu_backends() {
  py::dict backends;
#if defined(BOXLOSS_WITH_CPU) && defined(__x86_64__)
  backends["baseline"] = baseline::kBackend;
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return backends;
  backends["avx2"] = avx2::kBackend;
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw")) {
    backends["avx512"] = avx512::kBackend;
  }
#elif defined(BOXLOSS_WITH_CPU)
  backends["neon"] = baseline::kBackend;
#endif
  return backends;
}

}  // namespace
}  // namespace boxloss

PYBIND11_MODULE(_C, module) {
  using namespace boxloss;
  Torch::get();
  py::class_<Backend>(module, "Backend", py::module_local())
      .def("forward", boxloss::forward)
      .def("backward", backward)
      .def("rescale", rescale)
      .def("block", block)
      .def("matrix", matrix)
      .def("top_scratch",
           [](const Backend& backend, int64_t batches, int64_t a_rows, int64_t b_rows, int64_t k) {
             return backend.top_scratch(batches, a_rows, b_rows, k);
           });

  py::list losses;
  for (const LossEntry& entry : kLossEntries) losses.append(entry.name);
  module.attr("losses") = losses;
  module.attr("cpu_backends") = cpu_backends();
  module.attr("threaded") = bool(BOXLOSS_THREADED);
  module.attr("cuda_build") = BOXLOSS_CUDA_BUILD;
#ifdef BOXLOSS_WITH_CUDA
  module.attr("cuda_backend") = cuda::kBackend;
  module.def("cuda_problem", cuda::problem);
#else
  module.attr("cuda_backend") = py::none();
#endif
}
