// The building blocks: functions from rows to rows, whose widths are kInputs and kOutputs.
#pragma once

#include "blocks/kalman.h"
#include "blocks/to_gaussian.h"

namespace boxloss::BOXLOSS_TARGET {

using Blocks = List<ToGaussian, ToGaussianBackward, KalmanCovariance, KalmanCovarianceBackward>;

}  // namespace boxloss::BOXLOSS_TARGET
