// What the binding hands to a backend for points_in_boxes.
#pragma once

#include "call.h"

namespace boxloss {

// Every point against the boxes of its set, in each of `batches` sets. None is empty.
struct PointsCall {
  int kind;
  Format format;
  int64_t batches, point_rows, box_rows;
  Input points, boxes;
  int64_t* indices;
  void* scratch;  // Backend::points_scratch bytes
};

}  // namespace boxloss
