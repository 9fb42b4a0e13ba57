// What every backend provides. Each operator has a source file of its own in cpu/ and in cuda/, so
// that they compile side by side, and a table collects them.
#pragma once

#include "assign/call.h"
#include "call.h"
#include "math/target.h"
#include "points_call.h"
#include "suppression_call.h"

// X(result, name, parameters) for each entry.
#define BOXLOSS_ENTRIES(X)                                          \
  X(PairResult, pairs, (const PairCall&, Launch))                   \
  X(int64_t, pair_scratch, (int64_t rows))                          \
  X(void, rescale, (const RescaleCall&, Launch))                    \
  X(void, block, (const BlockCall&, Launch))                        \
  X(void, points_in_boxes, (const PointsCall&, Launch))             \
  X(int64_t, points_scratch, (const PointsCall&, Launch))           \
  X(void, suppress, (const SuppressionCall&, Launch))               \
  X(int64_t, suppression_scratch, (const SuppressionCall&, Launch)) \
  X(void, pairwise, (const MatrixCall&, Launch))                    \
  X(bool, assign, (const AssignCall&, Launch))                      \
  X(int64_t, assign_scratch, (const AssignCall&, Launch))           \
  X(void, top_overlaps, (const TopCall&, Launch))                   \
  X(int64_t, top_scratch, (const TopCall&))

namespace boxloss {

struct Backend {
#define BOXLOSS_MEMBER(result, name, parameters) result(*name) parameters;
  BOXLOSS_ENTRIES(BOXLOSS_MEMBER)
#undef BOXLOSS_MEMBER
};

namespace BOXLOSS_TARGET {

#define BOXLOSS_DECLARATION(result, name, parameters) result name parameters;
BOXLOSS_ENTRIES(BOXLOSS_DECLARATION)
#undef BOXLOSS_DECLARATION

#define BOXLOSS_ADDRESS(result, name, parameters) name,

// Calls `action` with a number in the type of the arithmetic.
template <class Action>
auto in_precision(Launch launch, Action action) {
  return launch.wide ? action(double{}) : action(float{});
}

}  // namespace BOXLOSS_TARGET
}  // namespace boxloss
