// The parts of the verifier of mublaslt.matmul, in the order that they run.
// Each error gives the value found and the value required.
#pragma once

#include "mublaslt/Dialect.h"

namespace mlir::mublaslt {

/// A scale operand, which may be null, with its mode.
struct Scale {
  StringRef name;
  Value value;
  ScaleModeAttr modeAttr;

  ScaleMode mode() const {
    return modeAttr ? modeAttr.getValue() : ScaleMode::Scalar;
  }
};

/// The scales of A and B, and then the others.
std::array<Scale, 6> getScales(MatmulOp op);

/// The op's epilogue, or the empty one.
EpilogueAttr getEpilogueOrEmpty(MatmulOp op);

LogicalResult verifyTypes(MatmulOp op);
LogicalResult verifyShapes(MatmulOp op);

} // namespace mlir::mublaslt
