// Where a box can matter to a search.
#pragma once

#include "bounds.h"
#include "geometry/kind.h"

namespace boxloss::BOXLOSS_TARGET {

// Padding and boxes that are not finite are nowhere.
template <class Kind, class Box, class V = decltype(Box::poison)>
BOXLOSS_INLINE Bounds<V> sound_bounds(const Box& box, Format format) {
  auto [left, top, right, bottom] = Kind::extent(box, format);
  const typename V::Mask sound = Kind::has_area(box) & (box.poison == 0);
  return select(sound, Bounds<V>{left, top, right, bottom}, Bounds<V>::nowhere());
}

template <class V>
BOXLOSS_INLINE typename V::Mask is_somewhere(const Bounds<V>& bounds) {
  return bounds.low_x <= bounds.high_x;
}

}  // namespace boxloss::BOXLOSS_TARGET
