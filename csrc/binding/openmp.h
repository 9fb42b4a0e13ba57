// Finds the OpenMP runtime that torch uses, whatever its wheel has named the file.
#pragma once

#include <dlfcn.h>

#include <string>

#include "binding/torch.h"
#include "team.h"

namespace boxloss {

// Searches as the loader did for torch: on Linux a preloaded runtime comes before torch's own.
inline bool find_team() {
  void* entry = nullptr;
#ifndef __APPLE__
  entry = dlsym(RTLD_DEFAULT, "GOMP_parallel");
#endif
  const std::string torch = py::str(py::module_::import("torch._C").attr("__file__"));
  void* library = dlopen(torch.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  if (!entry && library) entry = dlsym(library, "GOMP_parallel");
  run_on_team = reinterpret_cast<decltype(run_on_team)>(entry);
  return entry != nullptr;
}

}  // namespace boxloss
