// Wide products computed from narrow slices of their operands.
#pragma once

#include "core/epilogue.h"

namespace mublaslt::host {

// f64 from int8 slices. Returns the mantissa bits kept, or -1 if it did
// nothing.
int emulateFixedPoint(const Problem &problem, const Product &product,
                      Epilogue &epilogue);

// f32 from three bf16 slices. Returns false if it did nothing.
bool emulateBf16x9(const Problem &problem, const Product &product,
                   Epilogue &epilogue);

// Whether emulation must give way. A special value that need not be kept counts
// as 0.
inline bool mustKeep(const Emulation &emulation, double value) {
  return __builtin_isnan(value)
             ? emulation.keepsNan
             : __builtin_isinf(value) && emulation.keepsInfinity;
}

} // namespace mublaslt::host
