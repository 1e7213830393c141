// Outputs that depend on many elements: bias gradients, and D's own scales.
#pragma once

#include "core/elements.h"
#include "core/problem.h"

#include <algorithm>
#include <limits>
#include <type_traits>

namespace mublaslt::host {

// NaN if any value is.
template <class T> T largestMagnitude(const T *values, Index count) {
  using Bits = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;
  Bits largest = 0;
  for (Index i = 0; i < count; ++i)
    largest = std::max(largest, bitCast<Bits>(values[i]) &
                                    std::numeric_limits<Bits>::max());
  return bitCast<T>(largest);
}

// `result` is D before its scale and rounding.
void writeBiasGradient(const Problem &problem, const Grid &result);

// Picks scales that fit each block of `result` to D's type, and writes both.
void quantiseResult(const Problem &problem, const Grid &result);

} // namespace mublaslt::host
