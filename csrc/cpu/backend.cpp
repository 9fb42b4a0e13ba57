// The CPU backend's table. Like every source here, it is compiled once for each instruction set.
#include "backend.h"

namespace boxloss::BOXLOSS_TARGET {

extern const Backend kBackend = {BOXLOSS_ENTRIES(BOXLOSS_ADDRESS)};

}  // namespace boxloss::BOXLOSS_TARGET
