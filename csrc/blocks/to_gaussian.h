// A rotated box as a Gaussian: its centre, and R diag(w^2 / 4, h^2 / 4) R^T.
#pragma once

#include "geometry/kinds.h"

namespace boxloss::BOXLOSS_TARGET {

struct ToGaussian {
  static constexpr const char* kName = "to_gaussian";
  static constexpr int kInputs[3] = {5}, kOutputs[2] = {2, 4};

  template <class V>
  static BOXLOSS_INLINE void apply(const V (*in)[kMaxColumns], Format format,
                                   V (*out)[kMaxColumns]) {
    const AngleUnit<V> unit(format);
    const auto [cos, sin] = unit.axis(unit.tame(in[0][4]));
    const V w = 0.5 * in[0][2], h = 0.5 * in[0][3];
    out[0][0] = in[0][0];
    out[0][1] = in[0][1];
    out[1][0] = square(w * cos) + square(h * sin);
    out[1][1] = out[1][2] = (w - h) * (w + h) * (sin * cos);
    out[1][3] = square(w * sin) + square(h * cos);
  }
};

// From the boxes and the gradients by the mean and by the covariance.
struct ToGaussianBackward {
  static constexpr const char* kName = "to_gaussian_backward";
  static constexpr int kInputs[3] = {5, 2, 4}, kOutputs[2] = {5};

  template <class V>
  static BOXLOSS_INLINE void apply(const V (*in)[kMaxColumns], Format format,
                                   V (*out)[kMaxColumns]) {
    const AngleUnit<V> unit(format);
    const auto [cos, sin] = unit.axis(unit.tame(in[0][4]));
    const V w = 0.5 * in[0][2], h = 0.5 * in[0][3];
    const V by_xx = in[2][0], by_xy = in[2][1] + in[2][2], by_yy = in[2][3];
    const V cos2 = square(cos), sin2 = square(sin), mixed = sin * cos;
    out[0][0] = in[1][0];
    out[0][1] = in[1][1];
    out[0][2] = w * (by_xx * cos2 + by_xy * mixed + by_yy * sin2);
    out[0][3] = h * (by_xx * sin2 - by_xy * mixed + by_yy * cos2);
    out[0][4] = (w - h) * (w + h) * unit.to_radians *
                (2 * mixed * (by_yy - by_xx) + by_xy * (cos - sin) * (cos + sin));
  }
};

}  // namespace boxloss::BOXLOSS_TARGET
