// Pads a problem with zeros to the sizes that a device's fast kernels need.
#pragma once

#include "matmul/plan/plan.h"

namespace mublasltrt {

// Whether a device's library may take the problem as it is, and get it wrong.
bool needsPadding(const Problem &problem);

// Whether the copies should cost a device less than the misalignment does.
bool paddingPays(const Problem &problem);

// Makes the rows of every matrix start and end at multiples of 16 bytes.
void pad(Plan &plan, Problem &problem, bool kInnermost);

} // namespace mublasltrt
