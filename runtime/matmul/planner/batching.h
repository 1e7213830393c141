// Brings any number of batch axes down to the one that the library has.
#pragma once

#include "backends/device.h"
#include "matmul/plan/plan.h"

namespace mublasltrt {

// Merges batch axes, folds them into M and stages operands, until descriptors
// can describe every operand.
void simplifyLayout(Plan &plan, Problem &problem, const Device &device);

// Copies the operands that keep batch axes from merging, if that costs less
// than a loop of calls.
void gatherBatchIfCheaper(Plan &plan, Problem &problem, const Device &device);

struct CallLimits {
  int64_t batch, rows;
};

// Whether one call with tables of addresses can stand for a loop of calls.
bool suitsPointerTables(const Problem &problem, const Device &device,
                        CallLimits limits);
void planCallWithTables(Plan &plan, const Problem &problem);

// Adds the library calls that cover the problem, none of them over the limits.
void planCalls(Plan &plan, const Problem &problem, const Device &device,
               CallLimits limits);

} // namespace mublasltrt
