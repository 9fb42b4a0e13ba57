// Exposes csrc/math/ to test_elementary.py, for one instruction set.
#include "cpu/transpose.h"
#include "geometry/angle.h"

namespace boxloss::BOXLOSS_TARGET {

// Writes one row of `count` results per function. `count` is a multiple of the lanes.
template <class T>
void evaluate(const T* inputs, int count, T* out) {
  using V = Lanes<T>;
  const AngleUnit<V> unit(kRadians);
  for (int i = 0; i < count; i += V::kCount) {
    const V x = quads::load_lanes(inputs + i);
    const auto axis = unit.axis(unit.tame(x));
    const V results[] = {exponential(x).value,
                         exponential(x).minus_one,
                         logarithm(x, x - 1).value,
                         logarithm(1 + x, x).value,
                         logarithm(1 + x, x).gap,
                         arctangent(x, V(1)),
                         axis.cos,
                         axis.sin};
    T* to = out + i;
    for (const V& result : results) {
      quads::store_lanes(to, result);
      to += count;
    }
  }
}

extern "C" [[gnu::visibility("default")]] void evaluate(bool wide, const void* inputs, int count,
                                                        void* out) {
  if (wide) return evaluate(static_cast<const double*>(inputs), count, static_cast<double*>(out));
  evaluate(static_cast<const float*>(inputs), count, static_cast<float*>(out));
}

}  // namespace boxloss::BOXLOSS_TARGET
