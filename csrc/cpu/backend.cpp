// The CPU backend. This file is compiled once for each instruction set.
#include "cpu/blocks.h"
#include "cpu/matrix.h"
#include "cpu/pairs.h"

namespace boxloss::BOXLOSS_TARGET {

extern const Backend kBackend = {
    BOXLOSS_IN_PRECISION(forward),
    BOXLOSS_IN_PRECISION(backward),
    BOXLOSS_IN_PRECISION(rescale),
    BOXLOSS_IN_PRECISION(block),
    BOXLOSS_IN_PRECISION(pairwise),
    BOXLOSS_IN_PRECISION(top_overlaps),
    [](int64_t) { return int64_t{0}; },
    [](int64_t, int64_t, int64_t, int64_t) { return int64_t{0}; },
};

}  // namespace boxloss::BOXLOSS_TARGET
