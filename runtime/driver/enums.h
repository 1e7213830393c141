// The library's constants for the runtime's. Each fails if there is none.
//
// The library is column-major. It sees a row-major matrix as its transpose, so
// it is asked for D' = B' A', and its A is our B.
#pragma once

#include "driver/gemm.h"
#include "driver/names.h"

namespace mublasltrt {

musaDataType_t dataTypeOf(int32_t type);
mublasComputeType_t computeTypeOf(const GemmSpec &spec);
int32_t operationOf(int64_t transpose);
int32_t fillModeOf(int64_t rowMajorMode);
int32_t pointerModeOf(PointerMode mode);
uint32_t epilogueOf(const GemmSpec &spec);
int32_t scaleModeOf(int64_t mode);
int32_t emulationStrategyOf(int64_t strategy);
int32_t specialValuesOf(int64_t mask);

} // namespace mublasltrt
