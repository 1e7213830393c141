// Times a GEMM's candidates, and keeps the best.
#pragma once

#include "matmul/plan/plan.h"

namespace mublasltrt {

// Reads the real inputs, and writes only to memory of its own.
void tune(CallContext &call, const PlannedGemm &planned,
          const GemmArguments &arguments, bool mayCapture);

} // namespace mublasltrt
