// Runs the steps of a plan on one execution's arrays.
#pragma once

#include "matmul/context.h"
#include "matmul/plan/plan.h"

#include <optional>

namespace mublasltrt {

// Returns what the library said if it refused every candidate of a GEMM, in
// which case another plan may still be run.
std::optional<std::string> runPlan(MatmulContext &call, const Site &site,
                                   const Plan &plan,
                                   const OperandArrays &arrays);

} // namespace mublasltrt
