// A stable sort by small whole numbers, in linear time.
#pragma once

#include "cpu/buffer.h"

namespace boxloss::BOXLOSS_TARGET {

// Calls move(item, place) for each of `count` items, whose key_of(item) is below `keys`.
template <class KeyOf, class Move>
void counting_sort(uint32_t count, uint32_t keys, KeyOf key_of, Move move) {
  const Buffer<uint32_t> next(keys);
  __builtin_memset(next.data(), 0, keys * sizeof(uint32_t));
  for (uint32_t item = 0; item < count; ++item) ++next[key_of(item)];
  for (uint32_t key = 0, place = 0; key < keys; ++key) {
    const uint32_t size = next[key];
    next[key] = place;
    place += size;
  }
  for (uint32_t item = 0; item < count; ++item) move(item, next[key_of(item)]++);
}

}  // namespace boxloss::BOXLOSS_TARGET
