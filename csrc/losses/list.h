// Every loss and overlap. The drivers instantiate their kernels from this list.
#pragma once

#include "losses/coiou.h"
#include "losses/gaussian_angle.h"
#include "losses/gwd.h"
#include "losses/iou.h"
#include "losses/iou3d.h"
#include "losses/kfiou.h"
#include "losses/kld.h"
#include "losses/mkiou.h"
#include "losses/probiou.h"
#include "losses/quad_iou.h"
#include "losses/rotated_giou.h"
#include "losses/rotated_iou.h"

namespace boxloss::BOXLOSS_TARGET {

using Losses =
    List<MKIoU, GaussianAngle, KFIoU, GWD, KLD, ProbIoU, RotatedIoU, RotatedCoverage, CoIoU,
         Coverage, IoU, GIoU, DIoU, CIoU, RotatedGIoU, RotatedDIoU, IoU3D, GIoU3D, DIoU3D, QuadIoU>;

// Calls `action` with an instance of the loss at `index`, which must be a pairwise metric.
template <class Action>
void visit_metric(int index, Action action) {
  visit(Losses{}, index, [&](auto loss) {
    if constexpr (decltype(loss)::kPairwise) action(loss);
  });
}

}  // namespace boxloss::BOXLOSS_TARGET
