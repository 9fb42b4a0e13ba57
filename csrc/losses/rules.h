// The rules that hold for every loss: weights, padding, collapsed boxes and bad numbers.
#pragma once

#include "losses/loss.h"
#include "math/storage.h"

namespace boxloss::BOXLOSS_TARGET {

// A register's worth of pairs, ready for any loss on their kind of box.
template <class Geometry, class V>
struct Prepared {
  typename Geometry::template Values<V> values;
  V poison;  // NaN if any column is not finite, else 0

  using Box = typename Geometry::template Box<V>;

  static BOXLOSS_INLINE Prepared of(const Box& pred, const Box& target, Format format) {
    return {Geometry::relate(pred, target, format), 0 * (pred.checksum + target.checksum)};
  }

  static BOXLOSS_INLINE Prepared of(const V* pred, const V* target, Format format) {
    return of(Geometry::read(pred, format), Geometry::read(target, format), format);
  }

  BOXLOSS_INLINE typename V::Mask has_no_area() const {
    return (values.w <= 0) | (values.h <= 0) | (values.target_w <= 0) | (values.target_h <= 0);
  }
};

// One loss with its settings.
template <class L, class T>
class Evaluator {
  using V = Lanes<T>;
  using Geometry = typename L::Geometry;
  template <unsigned kBy>
  using Pair = typename Geometry::template Pair<V, kBy>;

 public:
  BOXLOSS_INLINE explicit Evaluator(const Formula& formula) {
    if constexpr (!std::is_empty_v<decltype(options_)>) {
      __builtin_memcpy(&options_, &formula.options, sizeof options_);
    }
  }

  // Sound boxes' loss; `finish` below applies the rules to it.
  template <unsigned kBy>
  BOXLOSS_INLINE Dual<V, kBy> loss(const Prepared<Geometry, V>& pairs) const {
    return widen<kBy>(L::loss(Pair<kBy>(pairs.values), options_));
  }

  // The overlap, with its rules applied.
  BOXLOSS_INLINE V similarity(const Prepared<Geometry, V>& pairs) const {
    const V value = L::similarity(Pair<kByNothing>(pairs.values), options_).value;
    return select(pairs.has_no_area(), L::kLowest, value + pairs.poison);
  }

  template <class Box>
  BOXLOSS_INLINE V similarity(const Box& a, const Box& b, Format format) const {
    return similarity(Prepared<Geometry, V>::of(a, b, format));
  }

 private:
  typename L::template Options<T> options_;
};

// Which rules apply. An overlap's gradient is minus that of its loss.
struct RuleSet {
  Format format;
  bool similarity, regrows;

  template <class L>
  static BOXLOSS_INLINE RuleSet of(const Formula& formula) {
    return {formula.format, formula.similarity, L::kReadsPredSides && !formula.similarity};
  }
};

template <class V, int kColumns>
struct Outcome {
  V loss;
  typename V::Mask counted, negative_target;
  V grad_pred[kColumns], grad_target[kColumns];
};

// A side below the minimum counts as the minimum, so the loss has no slope by it. A predicted one
// costs what it lacks, in units of the target's longer side, so that it grows back.
template <class V>
BOXLOSS_INLINE void apply_small_sides(const PairValues<V>& values, bool regrows, V& loss,
                                      Slopes<V>& by) {
  const PairVariables<V, kTargetW | kTargetH> pair(values);
  const auto rate = (regrows ? 1.0f : 0.0f) / max(pair.target_w, pair.target_h);
  const auto regrowth = (max(kMinSide - values.w, 0) + max(kMinSide - values.h, 0)) * rate;
  loss = loss + select(values.identical, 0, regrowth.value);
  by.w = select(values.w < kMinSide, -rate.value, by.w);
  by.h = select(values.h < kMinSide, -rate.value, by.h);
  by.target_w =
      select(values.target_w < kMinSide, 0, by.target_w + regrowth.template by<kTargetW>());
  by.target_h =
      select(values.target_h < kMinSide, 0, by.target_h + regrowth.template by<kTargetH>());
}

// The weighted loss and its gradients, before the incoming gradient and the divisor.
template <class Geometry, class V, unsigned kBy>
BOXLOSS_INLINE Outcome<V, Geometry::kColumns> finish(const Prepared<Geometry, V>& pairs,
                                                     const Dual<V, kBy>& loss, V weight,
                                                     RuleSet rules) {
  const auto& values = pairs.values;
  Outcome<V, Geometry::kColumns> out;
  Slopes<V> slopes = Slopes<V>::of(loss);
  V value = loss.value, poison = pairs.poison;
  out.counted = weight != 0;
  out.negative_target = typename V::Mask{};
  if (has_small_side(values)) {
    apply_small_sides(values, rules.regrows, value, slopes);
    out.counted = out.counted & (values.target_w != 0) & (values.target_h != 0);
    if (rules.similarity) out.counted = out.counted & !pairs.has_no_area();
    out.negative_target = out.counted & (min(values.target_w, values.target_h) < 0) & (poison == 0);
    poison = select(out.negative_target, V::kNaN, poison);
  }
  out.loss = select(out.counted, fma(value, weight, poison), 0);

  // A match is the minimum, also for the losses that have a kink there.
  const V factor = select(values.identical, 0, weight) * (rules.similarity ? -1.0f : 1.0f) + poison;
  Geometry::pull_back(slopes, values, rules.format, out.grad_pred, out.grad_target);
  BOXLOSS_UNROLL
  for (int column = 0; column < Geometry::kColumns; ++column) {
    out.grad_pred[column] = select(out.counted, out.grad_pred[column] * factor, 0);
    out.grad_target[column] = select(out.counted, out.grad_target[column] * factor, 0);
  }
  return out;
}

// A gradient times the incoming one. Zeros stay, even when GradScaler's scale has overflowed.
template <class V>
BOXLOSS_INLINE V scaled(V gradient, V scale) {
  return select(gradient == 0, 0, gradient * scale);
}

// What a sum of losses is divided by; `count` is the number of pairs that counted.
template <class T>
BOXLOSS_INLINE T divisor_value(const Divisor& divisor, int64_t count) {
  if (divisor.source == Divisor::kCount) return T(count);
  if (divisor.source == Divisor::kNumber) return T(divisor.number);
  return read_element<T>(divisor.data, divisor.dtype, 0);
}

// Gradients by the prediction alone get a kernel of their own only in float32, to save build time.
template <class T>
constexpr unsigned kByPredOnly = sizeof(T) == 4 ? kByPred : kByBoth;

}  // namespace boxloss::BOXLOSS_TARGET
