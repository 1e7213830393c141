// Finds or makes a plan that the library accepts, and runs it.
#pragma once

#include "matmul/context.h"

namespace mublasltrt {

void executeMatmul(MatmulContext &call, int32_t site, int64_t present,
                   const mublasltrt_array *operands);

} // namespace mublasltrt
