// Times a GEMM's candidates, and keeps the best.
#ifndef MUBLASLTRT_TUNING_TUNER_H
#define MUBLASLTRT_TUNING_TUNER_H

#include "matmul/plan.h"

namespace mublasltrt {

// Reads the real inputs, and writes only to memory of its own.
void tune(mublasltrt_call &call, const PlannedGemm &planned,
          const GemmArguments &arguments);

} // namespace mublasltrt

#endif
