// Pads a problem with zeros to the sizes that a device's fast kernels need.
#pragma once

#include "matmul/plan/plan.h"

namespace mublasltrt {

// Whether a device's library may take the problem as it is, and get it wrong.
bool needsPadding(const Problem &problem);

// Whether the copies should cost a device less than the misalignment does.
// `paddedSize` is as in MUBLASLTRT_ATTR_PADDED_SIZE.
bool paddingPays(const Problem &problem, int64_t paddedSize);

// Makes the rows of every matrix start and end at multiples of 16 bytes.
void pad(Plan &plan, Problem &problem, bool kInnermost);

} // namespace mublasltrt
