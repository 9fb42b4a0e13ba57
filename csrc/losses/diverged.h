// The Gaussian losses multiply four lengths or more, which overflows float32 once a prediction has
// diverged. Such pairs are worked out again in float64, out of line and off the usual path.
#pragma once

#include "losses/loss.h"
#include "math/widening.h"

namespace boxloss::BOXLOSS_TARGET {

template <class L, unsigned kBy, class V>
BOXLOSS_RARE Dual<V, kBy> formula_in_float64(V x, V y, V w, V h, V target_w, V target_h, V cos,
                                             V sin, typename L::template Options<float> options) {
  using Wide = Lanes<double>;
  constexpr int kOptions = sizeof options / sizeof(float),
                kParts = sizeof(Dual<V, kBy>) / sizeof(V);
  constexpr int kUsed = 1 + count_bits(kBy);
  const auto given = bit_cast<Numbers<float, kOptions>>(options);
  Numbers<double, kOptions> settings;
  BOXLOSS_UNROLL
  for (int i = 0; i < kOptions; ++i) settings.at[i] = given.at[i];

  Numbers<float, kParts * V::kCount> result;
  BOXLOSS_KEEP_LOOP
  for (int first = 0; first < V::kCount; first += Wide::kCount) {
    const auto wide = [first](V narrow) { return widened(narrow, first); };
    const Rotated::Values<Wide> values{
        {wide(x), wide(y), wide(w), wide(h), wide(target_w), wide(target_h), {}},
        {wide(cos), wide(sin)},
        {0, 0},
        {}};
    const Rotated::Pair<Wide, kBy> pair(values);
    const auto parts = bit_cast<Numbers<double, kParts * Wide::kCount>>(
        widen<kBy>(L::formula(pair, bit_cast<typename L::template Options<double>>(settings))));
    BOXLOSS_UNROLL
    for (int part = 0; part < kUsed; ++part) {
      for (int lane = 0; lane < Wide::kCount; ++lane) {
        result.at[part * V::kCount + first + lane] = float(parts.at[part * Wide::kCount + lane]);
      }
    }
  }
  return bit_cast<Dual<V, kBy>>(result);
}

// Replaces the lanes of `loss` that have diverged.
template <class L, class V, unsigned kBy, class Options>
BOXLOSS_INLINE void redo_in_float64(const Rotated::Values<V>& v, const Options& options,
                                    Dual<V, kBy>& loss) {
  const V longest = max(max(v.w, v.h), max(v.target_w, v.target_h));
  const auto diverged = max(max(abs(v.x), abs(v.y)), longest) > 3e7;
  if (__builtin_expect(!any(diverged), 1)) return;
  loss = select(diverged,
                formula_in_float64<L, kBy>(v.x, v.y, v.w, v.h, v.target_w, v.target_h, v.turn.cos,
                                           v.turn.sin, options),
                loss);
}

}  // namespace boxloss::BOXLOSS_TARGET
