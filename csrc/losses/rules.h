// The rules that hold for every loss: weights, padding, collapsed boxes and bad numbers.
#pragma once

#include "losses/diverged.h"
#include "math/storage.h"

namespace boxloss::BOXLOSS_TARGET {

// A register's worth of pairs, ready for any loss on their kind of box.
template <class Kind, class V>
struct Prepared {
  typename Kind::template Values<V> values;
  V poison;  // see poison_of

  using Box = typename Kind::template Box<V>;

  static BOXLOSS_INLINE Prepared of(const Box& pred, const Box& target, Format format) {
    return {Kind::relate(pred, target, format), pred.poison + target.poison};
  }

  static BOXLOSS_INLINE Prepared of(const V* pred, const V* target, Format format) {
    return of(Kind::read(pred, format), Kind::read(target, format), format);
  }
};

// One loss with its settings.
template <class L, class T>
class Evaluator {
  using V = Lanes<T>;
  using Kind = typename L::Kind;

 public:
  using Box = typename Kind::template Box<V>;

  BOXLOSS_INLINE explicit Evaluator(const Formula& formula)
      : format_(formula.format), rounded_(formula.rounded) {
    if constexpr (!std::is_empty_v<decltype(options_)>) {
      __builtin_memcpy(&options_, &formula.options, sizeof options_);
    }
  }

  // The formula, for sound boxes; `finish` below applies the rules to it.
  template <unsigned kBy>
  BOXLOSS_INLINE Dual<V, kBy> formula(const Prepared<Kind, V>& pairs) const {
    using Pair = typename Kind::template Pair<V, kBy>;
    const auto usual = widen<kBy>(L::formula(Pair(pairs.values), options_));
    if constexpr (L::kOutgrowsFloat32 && !V::kWide) {
      return redo_diverged<L>(usual, pairs.values, options_);
    } else {
      return usual;
    }
  }

  // The overlap of two boxes, with its rules applied.
  BOXLOSS_INLINE V similarity(const Box& a, const Box& b) const {
    const auto pairs = Prepared<Kind, V>::of(a, b, format_);
    V value = formula<kByNothing>(pairs).value;
    value = (L::kIsSimilarity ? value : 1 - value) + pairs.poison;
    if constexpr (V::kWide) {
      if (rounded_) value = V::of(native::round_to_float(value.real));
    }
    if (!Kind::may_be_degenerate(pairs.values)) return value;
    return select(Kind::defects(pairs.values).no_area, L::kLowest, value);
  }

 private:
  typename L::template Options<T> options_;
  Format format_;
  bool rounded_;
};

// Which rules apply to a call, and what its gradients are multiplied by.
template <class T>
struct RuleSet {
  Format format;
  bool similarity, regrows;
  T lowest, gain;
  T origin, sign;  // the result is origin + sign * the formula

  template <class L>
  static BOXLOSS_INLINE RuleSet of(const Formula& formula, T gain) {
    const bool as_is = formula.similarity == L::kIsSimilarity;
    return {formula.format,
            formula.similarity,
            L::kReadsPredSides && !formula.similarity,
            T(L::kLowest),
            gain,
            as_is ? T(0) : T(1),
            as_is ? T(1) : T(-1)};
  }
};

template <class V, int kColumns>
struct Outcome {
  V loss;
  typename V::Mask counted, negative_target;
  V grad_pred[kColumns], grad_target[kColumns];
};

// The weighted loss or overlap, and its gradients.
template <class Kind, class V, unsigned kBy>
BOXLOSS_INLINE Outcome<V, Kind::kColumns> finish(const Prepared<Kind, V>& pairs,
                                                 const Dual<V, kBy>& formula, V weight,
                                                 const RuleSet<typename V::Scalar>& rules) {
  const auto& values = pairs.values;
  Outcome<V, Kind::kColumns> out;
  auto result = widen<Kind::kByBoth>(
      chain(fma(formula.value, rules.sign, rules.origin), formula, rules.sign));
  V poison = pairs.poison, left_out = 0;
  out.counted = weight != 0;
  out.negative_target = typename V::Mask{};
  if (Kind::may_be_degenerate(values)) {
    const Defects<V> defects = Kind::defects(values);
    Kind::mend(values, rules.regrows, result);
    out.counted = out.counted & !(rules.similarity ? defects.no_area : defects.padding);
    out.negative_target = out.counted & defects.negative_target & (poison == 0);
    poison = select(out.negative_target, V::kNaN, poison);
    left_out = rules.similarity ? rules.lowest : 0;
  }
  out.loss = select(out.counted, fma(result.value, weight, poison), left_out);

  // A match is the minimum, also for the losses that have a kink there.
  const V factor = fma(select(values.identical, 0, weight), rules.gain, poison);
  Kind::pull_back(result, values, rules.format, out.grad_pred, out.grad_target);
  BOXLOSS_UNROLL
  for (int column = 0; column < Kind::kColumns; ++column) {
    out.grad_pred[column] = select(out.counted, out.grad_pred[column] * factor, 0);
    out.grad_target[column] = select(out.counted, out.grad_target[column] * factor, 0);
  }
  return out;
}

}  // namespace boxloss::BOXLOSS_TARGET
