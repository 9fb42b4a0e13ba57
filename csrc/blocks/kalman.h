// The Kalman covariance A - A (A + B)^-1 A of two 2 x 2 matrices, symmetric or not.
#pragma once

#include "geometry/kinds.h"

namespace boxloss::BOXLOSS_TARGET {

template <class V>
struct Matrix {
  V xx, xy, yx, yy;

  static BOXLOSS_INLINE Matrix read(const V* row) { return {row[0], row[1], row[2], row[3]}; }
  BOXLOSS_INLINE void write(V* row) const { row[0] = xx, row[1] = xy, row[2] = yx, row[3] = yy; }

  BOXLOSS_INLINE V trace() const { return xx + yy; }
  BOXLOSS_INLINE V determinant() const { return cross(xx, yy, xy, yx); }
  BOXLOSS_INLINE Matrix transposed() const { return {xx, yx, xy, yy}; }
  BOXLOSS_INLINE Matrix adjugate() const { return {yy, -xy, -yx, xx}; }

  // Each entry is accurate even where its two products cancel, as they do for thin boxes.
  friend BOXLOSS_INLINE Matrix operator*(const Matrix& a, const Matrix& b) {
    return {cross(a.xx, b.xx, -a.xy, b.yx), cross(a.xx, b.xy, -a.xy, b.yy),
            cross(a.yx, b.xx, -a.yy, b.yx), cross(a.yx, b.xy, -a.yy, b.yy)};
  }
};

// For 2 x 2 matrices the result is (det(B) A + det(A) B) / det(A + B), which subtracts nothing.
// Where A + B is singular, both are multiples of one matrix and their traces take over.
template <class V>
struct KalmanPair {
  Matrix<V> a, b;
  V per_determinant, singular_share;
  typename V::Mask singular;

  BOXLOSS_INLINE KalmanPair(const Matrix<V>& a, const Matrix<V>& b) : a(a), b(b) {
    const V determinant = a.determinant() + b.determinant() + (a.adjugate() * b).trace();
    const V trace = a.trace() + b.trace();
    singular = abs(determinant) < std::numeric_limits<typename V::Scalar>::min();
    per_determinant = 1 / determinant;
    singular_share = select(trace == 0, 0.5, b.trace() / trace);
  }

  BOXLOSS_INLINE V share_of_a() const {
    return select(singular, square(singular_share), b.determinant() * per_determinant);
  }

  // The result changes by B (A + B)^-1 dA (A + B)^-1 B.
  BOXLOSS_INLINE Matrix<V> gradient_by_a(const Matrix<V>& incoming) const {
    return gain(b * a.adjugate()).transposed() * incoming * gain(a.adjugate() * b).transposed();
  }

 private:
  BOXLOSS_INLINE Matrix<V> gain(const Matrix<V>& product) const {
    const V diagonal = b.determinant();
    return {select(singular, singular_share, (product.xx + diagonal) * per_determinant),
            select(singular, 0, product.xy * per_determinant),
            select(singular, 0, product.yx * per_determinant),
            select(singular, singular_share, (product.yy + diagonal) * per_determinant)};
  }
};

struct KalmanCovariance {
  static constexpr const char* kName = "kalman_covariance";
  static constexpr int kInputs[3] = {4, 4}, kOutputs[2] = {4};

  template <class V>
  static BOXLOSS_INLINE void apply(const V (*in)[kMaxColumns], Format, V (*out)[kMaxColumns]) {
    const auto a = Matrix<V>::read(in[0]), b = Matrix<V>::read(in[1]);
    const V of_a = KalmanPair<V>(a, b).share_of_a(), of_b = KalmanPair<V>(b, a).share_of_a();
    BOXLOSS_UNROLL
    for (int entry = 0; entry < 4; ++entry) {
      out[0][entry] = of_a * in[0][entry] + of_b * in[1][entry];
    }
  }
};

// From the two matrices and the gradient by the result.
struct KalmanCovarianceBackward {
  static constexpr const char* kName = "kalman_covariance_backward";
  static constexpr int kInputs[3] = {4, 4, 4}, kOutputs[2] = {4, 4};

  template <class V>
  static BOXLOSS_INLINE void apply(const V (*in)[kMaxColumns], Format, V (*out)[kMaxColumns]) {
    const auto a = Matrix<V>::read(in[0]), b = Matrix<V>::read(in[1]);
    const auto incoming = Matrix<V>::read(in[2]);
    KalmanPair<V>(a, b).gradient_by_a(incoming).write(out[0]);
    KalmanPair<V>(b, a).gradient_by_a(incoming).write(out[1]);
  }
};

}  // namespace boxloss::BOXLOSS_TARGET
