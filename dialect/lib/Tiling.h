#pragma once

#include "mlir/IR/MLIRContext.h"

namespace mlir::mublaslt {

/// Gives mublaslt.matmul its TilingInterface.
void attachTiling(MLIRContext &context);

} // namespace mlir::mublaslt
