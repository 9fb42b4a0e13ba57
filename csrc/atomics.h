// Relaxed atomic operations, for code that runs both on CUDA and on the CPU's threads.
#pragma once

#include <cstdint>
#include <type_traits>

#include "math/target.h"

namespace boxloss::BOXLOSS_TARGET::atomic {

#ifdef __CUDACC__
template <class Integer>
using Native = std::conditional_t<sizeof(Integer) == 4, unsigned, unsigned long long>;

template <class Integer>
BOXLOSS_INLINE Integer load(const Integer* at) {
  return *static_cast<const volatile Integer*>(at);
}

template <class Integer>
BOXLOSS_INLINE Integer exchange(Integer* at, Integer value) {
  return atomicExch(reinterpret_cast<Native<Integer>*>(at), Native<Integer>(value));
}

template <class Integer>
BOXLOSS_INLINE Integer replace(Integer* at, Integer expected, Integer value) {
  return atomicCAS(reinterpret_cast<Native<Integer>*>(at), Native<Integer>(expected),
                   Native<Integer>(value));
}

template <class Unsigned>
BOXLOSS_INLINE void raise(Unsigned* at, Unsigned value) {
  if (load(at) < value) atomicMax(reinterpret_cast<Native<Unsigned>*>(at), Native<Unsigned>(value));
}
#else
template <class Integer>
BOXLOSS_INLINE Integer load(const Integer* at) {
  return __atomic_load_n(at, __ATOMIC_RELAXED);
}

template <class Integer>
BOXLOSS_INLINE Integer exchange(Integer* at, Integer value) {
  return __atomic_exchange_n(at, value, __ATOMIC_RELAXED);
}

// Stores `value` if `expected` is there, and returns what was there.
template <class Integer>
BOXLOSS_INLINE Integer replace(Integer* at, Integer expected, Integer value) {
  __atomic_compare_exchange_n(at, &expected, value, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
  return expected;
}

// Stores `value` if it is the greater.
template <class Unsigned>
BOXLOSS_INLINE void raise(Unsigned* at, Unsigned value) {
  for (Unsigned seen = load(at); seen < value;) seen = replace(at, seen, value);
}
#endif

}  // namespace boxloss::BOXLOSS_TARGET::atomic
