// A large result is fresh memory, and faulting it in 4 KiB at a time takes longer than computing
// it. So Linux is asked for huge pages, as NumPy does.
#pragma once

#include <cstdint>

#ifdef __linux__
#include <sys/mman.h>
#endif

#include "math/storage.h"

namespace boxloss::BOXLOSS_TARGET {

inline void prefer_huge_pages([[maybe_unused]] const Output& output,
                              [[maybe_unused]] int64_t elements) {
#ifdef MADV_HUGEPAGE
  constexpr uintptr_t kHugePage = 2 << 20;
  const uintptr_t bytes = elements * element_bytes(output.dtype);
  if (!output.data || bytes < 2 * kHugePage) return;
  const uintptr_t address = reinterpret_cast<uintptr_t>(output.data);
  const uintptr_t first = divide_up(address, kHugePage) * kHugePage;
  const uintptr_t end = (address + bytes) / kHugePage * kHugePage;
  madvise(reinterpret_cast<void*>(first), end - first, MADV_HUGEPAGE);  // a refusal costs only time
#endif
}

}  // namespace boxloss::BOXLOSS_TARGET
