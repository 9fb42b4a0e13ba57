// What the binding hands to a backend: plain data, shared by every instruction set and by CUDA.
#pragma once

#include <cstdint>

namespace boxloss {

constexpr int kMaxDims = 6;     // leading dimensions that cannot be merged into one another
constexpr int kMaxColumns = 5;  // values in a row
constexpr int kMaxOptions = 8;

enum class DType : int {
  kFloat32,
  kFloat64,
  kFloat16,
  kBFloat16,
  kBool,
  kUInt8,
  kInt8,
  kUInt16,
  kInt16,
  kUInt32,
  kInt32,
  kUInt64,
  kInt64,
};

enum class Format : int { kRadians, kDegrees, kCorners, kCornerSize, kCenterSize };

// A tensor read as rows of `columns` values. Strides count elements, innermost dimension first,
// and are 0 where the tensor is broadcast. An absent tensor has no columns.
struct Input {
  const void* data;
  DType dtype;
  int columns;
  int dims;
  int64_t column_stride;
  int64_t size[kMaxDims];
  int64_t stride[kMaxDims];
  unsigned tile_words;  // see cuda/rows.h

  bool contiguous() const { return dims == 1 && stride[0] == columns && column_stride == 1; }
};

// Contiguous rows of a floating-point type; `data` is null when they are not wanted.
struct Output {
  void* data;
  DType dtype;
  unsigned tile_words;
};

// An entry of losses/list.h with its settings.
struct Formula {
  int index;
  Format format;
  bool similarity;  // an overlap, under the overlaps' rules, instead of a loss
  union {
    float narrow[kMaxOptions];
    double wide[kMaxOptions];
  } options;
};

struct Divisor {
  enum Source : int { kCount, kNumber, kTensor } source;
  DType dtype;
  const void* data;
  double number;
};

struct Launch {
  bool wide;      // arithmetic in float64
  int64_t queue;  // the thread count on the CPU, the stream on CUDA
};

struct PairCall {
  Formula formula;
  int64_t rows;
  Input pred, target, weight;
  Divisor divisor;
  Output grad_pred, grad_target;
};

// On the CPU it also writes any gradients that it is given, for a later RescaleCall.
struct ForwardCall : PairCall {
  bool reduce;
  Output loss;
  void* divisor_used;  // CUDA only, optional; in the type of the arithmetic
  void* scratch;       // Backend::forward_scratch bytes
};

// Known on the host without waiting only on the CPU; CUDA leaves it at zero.
struct ForwardResult {
  double divisor;
  bool negative_target;
};

struct BackwardCall : PairCall {
  Input incoming;
};

// Multiplies the gradients that a forward call wrote by the incoming one, over the divisor.
struct RescaleCall {
  int64_t rows;
  int columns;
  double divisor;
  Input incoming;
  void* gradient;
};

// An entry of blocks/list.h, applied to every row.
struct BlockCall {
  int index;
  Format format;
  int64_t rows;
  Input inputs[3];
  Output outputs[2];
};

// Every row of `a` against every row of `b`, in each of `batches` sets.
struct MatrixCall {
  Formula formula;
  int64_t batches, a_rows, b_rows;
  int64_t k;  // top_overlaps only, like `indices` and `scratch`
  Input a, b;
  void* values;
  int64_t* indices;
  void* scratch;  // Backend::top_scratch bytes
};

// A Backend entry from a function template whose argument is the type of the arithmetic.
#define BOXLOSS_IN_PRECISION(name)                                                           \
  [](const auto& call, Launch launch) {                                                      \
    return launch.wide ? name<double>(call, launch.queue) : name<float>(call, launch.queue); \
  }

struct Backend {
  ForwardResult (*forward)(const ForwardCall&, Launch);
  void (*backward)(const BackwardCall&, Launch);
  void (*rescale)(const RescaleCall&, Launch);  // CPU only
  void (*block)(const BlockCall&, Launch);
  void (*pairwise)(const MatrixCall&, Launch);
  void (*top_overlaps)(const MatrixCall&, Launch);
  int64_t (*forward_scratch)(int64_t rows);
  int64_t (*top_scratch)(int64_t batches, int64_t a_rows, int64_t b_rows, int64_t k);
};

}  // namespace boxloss
