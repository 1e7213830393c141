// The bf16 data that oneDNN multiplies rightly.
#pragma once

#include "core/problem.h"

namespace mublaslt::host {

// The CPU's bf16 instructions take subnormal operands, products and sums for
// zero. They also work on pairs, and some of oneDNN's kernels pair an odd
// element with zero, which turns an infinity into NaN. This reads both operands
// and says whether none of that can happen.
bool suitsBf16Instructions(const Product &product, int threadLimit);

} // namespace mublaslt::host
