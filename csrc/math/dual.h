// Forward-mode derivatives that cost nothing where they are zero.
//
// A Dual is a value with its partial derivatives. Which variables it depends on is a bit set in
// its type: a width times a height carries two partials, whatever else the formula involves.
// With the empty set a Dual is a bare number, so one formula compiles to a kernel that computes
// the value alone and to one that computes the gradient.
#pragma once

#include <utility>

#include "math/elementary.h"

namespace boxloss::BOXLOSS_TARGET {

// Without a loop, so that it folds away wherever its argument is known.
constexpr int count_bits(unsigned bits) {
  bits -= bits >> 1 & 0x55555555;
  bits = (bits & 0x33333333) + (bits >> 2 & 0x33333333);
  return ((bits + (bits >> 4)) & 0x0f0f0f0f) * 0x01010101 >> 24;
}

constexpr unsigned nth_bit(unsigned bits, int n) {
  return n ? nth_bit(bits & (bits - 1), n - 1) : bits & -bits;
}

template <class V, unsigned kVariables>
struct Dual {
  using Value = V;

  V value;
  V partials[kVariables ? count_bits(kVariables) : 1];

  template <unsigned kVariable>
  BOXLOSS_INLINE V by() const {
    if constexpr (kVariables & kVariable) {
      constexpr int kSlot = count_bits(kVariables & (kVariable - 1));
      return partials[kSlot];
    } else {
      return 0;
    }
  }

  // For one of kVariables.
  BOXLOSS_INLINE V& partial(unsigned variable) {
    return partials[count_bits(kVariables & (variable - 1))];
  }
};

namespace detail {

template <unsigned kVariables, class V, class Rule, int... kSlots>
BOXLOSS_INLINE Dual<V, kVariables> make_dual(V value, Rule rule,
                                             std::integer_sequence<int, kSlots...>) {
  return {value, {rule(std::integral_constant<unsigned, nth_bit(kVariables, kSlots)>{})...}};
}

}  // namespace detail

// `rule(variable)` gives each partial; the variable's bit is the argument's static `value`.
template <unsigned kVariables, class V, class Rule>
BOXLOSS_INLINE Dual<V, kVariables> make_dual(V value, Rule rule) {
  return detail::make_dual<kVariables>(value, rule,
                                       std::make_integer_sequence<int, count_bits(kVariables)>{});
}

template <unsigned kVariable, class V>
BOXLOSS_INLINE Dual<V, kVariable> variable(V value) {
  return make_dual<kVariable>(value, [](auto) { return V(1); });
}

// The same number in a type that depends on more variables, for branches that must agree.
template <unsigned kWider, class V, unsigned A>
BOXLOSS_INLINE Dual<V, A | kWider> widen(const Dual<V, A>& a) {
  return make_dual<A | kWider>(a.value, [&](auto v) { return a.template by<v.value>(); });
}

// V, but left out of template deduction, so that a literal converts to it.
template <class V>
using Constant = typename Dual<V, 0>::Value;

// The chain rule: a result with the given value, and the given slope by each argument.
template <class V, unsigned A>
BOXLOSS_INLINE Dual<V, A> chain(Constant<V> value, const Dual<V, A>& a, Constant<V> slope) {
  return make_dual<A>(value, [&](auto v) { return slope * a.template by<v.value>(); });
}

namespace detail {

template <class V, unsigned A, unsigned B>
BOXLOSS_INLINE Dual<V, A | B> add_scaled(const Dual<V, A>& a, V slope, const Dual<V, B>& rest) {
  return make_dual<A | B>(rest.value, [&](auto v) {
    constexpr unsigned kVariable = v.value;
    if constexpr (!(A & kVariable)) {
      return rest.template by<kVariable>();
    } else if constexpr (!(B & kVariable)) {
      return slope * a.template by<kVariable>();
    } else {
      return fma(slope, a.template by<kVariable>(), rest.template by<kVariable>());
    }
  });
}

}  // namespace detail

template <class V, unsigned A, unsigned B, class... More>
BOXLOSS_INLINE auto chain(Constant<V> value, const Dual<V, A>& a, Constant<V> a_slope,
                          const Dual<V, B>& b, const More&... more) {
  return detail::add_scaled(a, a_slope, chain<V>(value, b, more...));
}

// function(a) at the price of one partial, however many `a` has.
template <class V, unsigned A, class Function>
BOXLOSS_INLINE Dual<V, A> through(const Dual<V, A>& a, Function function) {
  const auto result = function(variable<(A ? 1 : 0)>(a.value));
  return chain(result.value, a, result.template by<1>());
}

template <class V, unsigned A, unsigned B>
BOXLOSS_INLINE Dual<V, A | B> operator+(const Dual<V, A>& a, const Dual<V, B>& b) {
  return make_dual<A | B>(a.value + b.value, [&](auto v) {
    constexpr unsigned kVariable = v.value;
    if constexpr (!(A & kVariable)) {
      return b.template by<kVariable>();
    } else if constexpr (!(B & kVariable)) {
      return a.template by<kVariable>();
    } else {
      return a.template by<kVariable>() + b.template by<kVariable>();
    }
  });
}

template <class V, unsigned A>
BOXLOSS_INLINE Dual<V, A> operator-(const Dual<V, A>& a) {
  return make_dual<A>(-a.value, [&](auto v) { return -a.template by<v.value>(); });
}

template <class V, unsigned A, unsigned B>
BOXLOSS_INLINE auto operator-(const Dual<V, A>& a, const Dual<V, B>& b) {
  return a + -b;
}

template <class V, unsigned A, unsigned B>
BOXLOSS_INLINE auto operator*(const Dual<V, A>& a, const Dual<V, B>& b) {
  return chain(a.value * b.value, a, b.value, b, a.value);
}

template <class V, unsigned A, unsigned B>
BOXLOSS_INLINE auto operator/(const Dual<V, A>& a, const Dual<V, B>& b) {
  // (a' - quotient b') / b: in this order nothing overflows before the result does.
  const V quotient = a.value / b.value;
  return chain(quotient, detail::add_scaled(b, -quotient, a), 1 / b.value);
}

#define BOXLOSS_WITH_CONSTANTS(op)                                      \
  template <class V, unsigned A>                                        \
  BOXLOSS_INLINE auto operator op(const Dual<V, A>& a, Constant<V> b) { \
    return a op variable<0>(b);                                         \
  }                                                                     \
  template <class V, unsigned B>                                        \
  BOXLOSS_INLINE auto operator op(Constant<V> a, const Dual<V, B>& b) { \
    return variable<0>(a) op b;                                         \
  }
BOXLOSS_WITH_CONSTANTS(+)
BOXLOSS_WITH_CONSTANTS(-)
BOXLOSS_WITH_CONSTANTS(*)
BOXLOSS_WITH_CONSTANTS(/)
#undef BOXLOSS_WITH_CONSTANTS

template <class V, unsigned A, unsigned B>
BOXLOSS_INLINE Dual<V, A | B> select(typename V::Mask mask, const Dual<V, A>& a,
                                     const Dual<V, B>& b) {
  return make_dual<A | B>(select(mask, a.value, b.value), [&](auto v) {
    return select(mask, a.template by<v.value>(), b.template by<v.value>());
  });
}

}  // namespace boxloss::BOXLOSS_TARGET
