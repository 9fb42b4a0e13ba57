// Gaussian Wasserstein distance.
#pragma once

#include "losses/loss.h"
#include "losses/terms.h"

namespace boxloss::BOXLOSS_TARGET {

struct GWD : GaussianLoss {
  static constexpr const char* kName = "gwd";
  BOXLOSS_OPTIONS(normalize, transform, tau, ga_weight, ga_lambda);

  // The covariances' share of the squared distance. It is (total - 2 sqrt(coupling)) / 4, here
  // multiplied by the conjugate so that nothing cancels.
  template <class Pair>
  static BOXLOSS_INLINE auto squared_shape_distance(const Pair& pair) {
    const auto a = pair.w;
    const auto b = pair.h;
    const auto c = pair.target_w;
    const auto d = pair.target_h;
    const auto twist =
        difference_of_squares(a, b) * (difference_of_squares(c, d) * square(pair.sin));
    const auto total = (square(a) + square(b)) + (square(c) + square(d));
    const auto coupling = square(a * c + b * d) - twist;
    const auto sides = (square(a - c) + square(b - d)) * (square(a + c) + square(b + d));
    return (0.25 * sides + twist) / (total + 2 * sqrt(coupling));
  }

  template <class Pair, class T>
  static BOXLOSS_INLINE auto formula(const Pair& pair, const Options<T>& options) {
    auto distance =
        distance_from_square(square(pair.x) + square(pair.y) + squared_shape_distance(pair));
    if (options.normalize != 0) {
      distance = distance * through(pair.area() * pair.target_area(), [](auto m) {
                   const auto per_scale = 1 / sqrt(sqrt(m.value));
                   return chain(per_scale, m, -0.25 * per_scale / m.value);
                 });
    }
    return with_angle_term(transformed(distance, options), pair, options);
  }
};

}  // namespace boxloss::BOXLOSS_TARGET
