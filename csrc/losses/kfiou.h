// Kalman filter IoU: a falling function of K = 1 / (A + B - 1), with the centre term.
#pragma once

#include "losses/loss.h"
#include "losses/terms.h"

namespace boxloss::BOXLOSS_TARGET {

struct KFIoU : Loss<KFIoU, Rotated> {
  static constexpr const char* kName = "kfiou";
  static constexpr Use kUse = Use::kOverlap;
  enum { kNone, kExp, kLn };

  template <class T>
  struct Options {
    T transform;
    CenterTerm<T> center;
    AngleTerm<T> angle;
  };

  template <class Pair, class T>
  static BOXLOSS_INLINE auto loss(const Pair& pair, const Options<T>& options) {
    const auto shape = through(kalman_excess(pair), [&](auto excess) {
      if (options.transform == T(kLn)) return log(excess + 3);
      const auto shortfall = saturate(excess + 2, 1);
      return options.transform == T(kExp) ? expm1(shortfall) : shortfall;
    });
    return options.angle.added_to(shape + options.center(pair), pair);
  }
};

}  // namespace boxloss::BOXLOSS_TARGET
