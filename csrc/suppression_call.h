// What the binding hands to a backend for nms and padded_nms.
#pragma once

#include "call.h"

namespace boxloss {

// Suppression within each of `batches` sets of `rows` boxes. None of the three sizes is 0.
struct SuppressionCall {
  Formula formula;
  int64_t batches, rows, max_kept;
  double threshold;  // a value of the overlaps' type
  double min_score;  // NaN for none
  bool fast;         // boxes that have gone still suppress others
  Input boxes, scores, labels;
  Input order;    // CUDA only: each set's rows by falling score, ties to the lower row
  int64_t* kept;  // max_kept rows for each set, filled with -1
  void* scratch;  // Backend::suppression_scratch bytes

  constexpr bool admits(double score) const { return score == score && !(score <= min_score); }
};

}  // namespace boxloss
