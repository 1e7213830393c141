// Whether arrays can be written without changing one another.
#pragma once

#include "support/array.h"

namespace mublasltrt {

// Fails if an argument whose number is in `written` shares memory with another,
// or among its own elements. Arrays may interleave, as slices of one array do.
void requireDisjoint(const Array *arguments, int32_t count,
                     const int32_t *written, int32_t writtenCount);

} // namespace mublasltrt
