// A bias and a ReLU in a kernel after the call, where the library would pick a
// much slower product to fuse them.
#pragma once

#include "device/target.h"
#include "matmul/plan/plan.h"

namespace mublasltrt {

// Moves the epilogue from the problem to the plan, if that is faster. The
// layout must be simplified already.
void postponeEpilogueIfFaster(Plan &plan, Problem &problem, Target &target);

// `bias` is null if there is none.
void runLateEpilogue(CallContext &call, const LateEpilogue &epilogue, void *d,
                     const void *bias);

} // namespace mublasltrt
