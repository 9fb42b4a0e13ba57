// What the binding hands to a backend for label assignment.
#pragma once

#include "../call.h"

namespace boxloss {

constexpr int kMaxLevels = 64;
constexpr int64_t kBackground = -1, kIgnored = -2;

// `a` holds the anchors or the predictions, `b` the objects, and `values` the quality, in the type
// of the arithmetic. No size is 0. Backend::assign returns whether it has seen a faulty object,
// which only the CPU knows without waiting.
struct AssignCall : MatrixCall {
  enum Rule : int { kMaxIoU, kAtss, kTaskAligned } rule;
  int64_t* index;
  void* scratch;  // Backend::assign_scratch bytes

  struct {
    double positive, negative, rescue;  // `rescue` is infinite when it is off
  } max_iou;

  struct {
    int levels;
    int32_t first_anchor[kMaxLevels + 1], first_claim[kMaxLevels + 1];  // and where the last ends
  } atss;

  struct {
    Input scores, points, labels;
    int32_t k, keep;  // `keep` is 0 when it is off
    double alpha, beta, min_side;
  } task_aligned;

  // How many anchors each object may claim.
  constexpr int32_t claims() const {
    return rule == kAtss ? atss.first_claim[atss.levels] : task_aligned.k;
  }
};

}  // namespace boxloss
