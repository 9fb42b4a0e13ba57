// Denormal results cost x86 processors up to a hundred cycles each, and the angle term of every
// elongated box passes through them. So tasks flush them to zero, except while they work out the
// sides of boxes: there zero means padding.
#pragma once

#include "math/lanes.h"

namespace boxloss::BOXLOSS_TARGET {

// Sets the mode until the end of the scope.
class Denormals {
 public:
  enum Mode { kKeep, kFlush };

#ifdef __x86_64__
  explicit Denormals(Mode mode) {
    _mm_setcsr(mode == kFlush ? saved_ | _MM_FLUSH_ZERO_ON : saved_ & ~_MM_FLUSH_ZERO_ON);
  }
  ~Denormals() { _mm_setcsr(saved_); }

 private:
  const unsigned saved_ = _mm_getcsr();
#else
  explicit Denormals(Mode) {}
#endif
};

}  // namespace boxloss::BOXLOSS_TARGET
