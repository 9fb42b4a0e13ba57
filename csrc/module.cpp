// boxloss._C: turns tensors into the calls of call.h.
#include "binding/assign.h"
#include "binding/blocks.h"
#include "binding/matrices.h"
#include "binding/openmp.h"
#include "binding/pairs.h"
#include "binding/points.h"
#include "binding/suppression.h"

#ifndef BOXLOSS_WHY_NO_CUDA
#define BOXLOSS_WHY_NO_CUDA ""
#endif

namespace boxloss {

// clang-format off
namespace baseline { extern const Backend kBackend; }
namespace avx2 { extern const Backend kBackend; }
namespace avx512 { extern const Backend kBackend; }
namespace cuda { extern const Backend kBackend; const char* problem(); }
// clang-format on

namespace {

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
  py::class_<Settings>(module, "Settings", py::module_local())
      .def(py::init<std::string_view, std::string_view, bool, const py::dict&, bool, bool>());
  py::class_<Backend> backend(module, "Backend", py::module_local());
  bind_pairs(backend);
  bind_blocks(backend);
  bind_suppression(backend);
  bind_points(backend);
  bind_matrices(backend);
  bind_assign(backend);

  module.attr("losses") = describe_losses(BOXLOSS_TARGET::Losses{});
  module.attr("cpu_backends") = cpu_backends();
  module.attr("threaded") = find_team();
  module.attr("cuda_build") = BOXLOSS_CUDA_BUILD;
  module.attr("why_no_cuda") = BOXLOSS_WHY_NO_CUDA;
#ifdef BOXLOSS_WITH_CUDA
  module.attr("cuda_backend") = cuda::kBackend;
  module.def("cuda_problem", cuda::problem);
#else
  module.attr("cuda_backend") = py::none();
#endif
}
