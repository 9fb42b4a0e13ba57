// The base of every loss. A loss sees one pair of sound boxes; rules.h deals with the rest.
#pragma once

#include "geometry/aligned.h"
#include "geometry/rotated.h"

namespace boxloss::BOXLOSS_TARGET {

// Which calls may ask for `similarity`: none, overlap, or pairwise and top_overlaps too.
enum class Use { kLoss, kOverlap, kPairwise };

// `Self` defines kName and one of `loss` and `similarity`, and hides whatever else differs.
template <class Self, class BoxKind>
struct Loss {
  using Geometry = BoxKind;

  // Numbers of type T only, in the order in which boxloss/_losses.py passes them.
  template <class T>
  struct Options {};

  static constexpr bool kReadsPredSides = true;
  static constexpr Use kUse = Use::kLoss;
  static constexpr double kLowest = 0;           // of `similarity`
  static constexpr bool kZeroWhenApart = false;  // far rotated boxes need not be evaluated

  template <class Pair, class Settings>
  static BOXLOSS_INLINE auto loss(const Pair& pair, const Settings& options) {
    return 1 - Self::similarity(pair, options);
  }

  template <class Pair, class Settings>
  static BOXLOSS_INLINE auto similarity(const Pair& pair, const Settings& options) {
    return 1 - Self::loss(pair, options);
  }
};

}  // namespace boxloss::BOXLOSS_TARGET
