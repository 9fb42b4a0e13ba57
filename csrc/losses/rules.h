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

  // The loss of sound boxes, or minus the formula where that is a similarity, so that the slopes
  // are the loss's either way. `redo_diverged` and `finish` complete it.
  template <unsigned kBy>
  BOXLOSS_INLINE Dual<V, kBy> raw(const Prepared<Kind, V>& pairs) const {
    using Pair = typename Kind::template Pair<V, kBy>;
    auto formula = widen<kBy>(L::formula(Pair(pairs.values), options_));
    return L::kIsSimilarity ? -formula : formula;
  }

  template <unsigned kBy>
  BOXLOSS_INLINE void redo_diverged(const Prepared<Kind, V>& pairs, Dual<V, kBy>& raw) const {
    if constexpr (L::kOutgrowsFloat32 && !V::kWide) {
      static_assert(!L::kIsSimilarity);
      redo_in_float64<L>(pairs.values, options_, raw);
    }
  }

  // The overlap of two boxes, with its rules applied.
  BOXLOSS_INLINE V similarity(const Box& a, const Box& b) const {
    auto pairs = Prepared<Kind, V>::of(a, b, format_);  // GCC would keep a const one in memory
    auto loss = raw<kByNothing>(pairs);
    redo_diverged(pairs, loss);
    V value = (L::kIsSimilarity ? -loss.value : 1 - loss.value) + pairs.poison;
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
  T origin, sign;  // the result is origin + sign * the raw loss

  template <class L>
  static BOXLOSS_INLINE RuleSet of(const Formula& formula, T gain) {
    const T origin = formula.similarity == L::kIsSimilarity ? 0 : 1,
            sign = formula.similarity ? -1 : 1;
    return {formula.format,
            formula.similarity,
            L::kReadsPredSides && !formula.similarity,
            T(L::kLowest),
            gain * sign,
            origin,
            sign};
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
                                                 const Dual<V, kBy>& raw, V weight,
                                                 const RuleSet<typename V::Scalar>& rules) {
  const auto& values = pairs.values;
  Outcome<V, Kind::kColumns> out;
  auto result = widen<Kind::kByBoth>(raw);
  result.value = fma(raw.value, rules.sign, rules.origin);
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
