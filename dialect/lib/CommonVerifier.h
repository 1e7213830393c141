// The checks that several ops share.
#pragma once

#include "mublaslt/Dialect.h"

namespace mlir::mublaslt {

inline LogicalResult verifyAllTensorsOrMemRefs(Operation *op) {
  auto types = op->getOperandTypes();
  auto tensor = llvm::find_if(types, llvm::IsaPred<TensorType>);
  auto memref = llvm::find_if(types, llvm::IsaPred<MemRefType>);
  if (tensor == types.end() || memref == types.end())
    return success();
  return op->emitOpError() << "has both " << *tensor << " and " << *memref
                           << ", but must have only tensors or only memrefs";
}

/// The generic form can give a required operand no value, or several.
template <typename Op>
LogicalResult verifyRequired(Op op, ArrayRef<unsigned> segments) {
  for (unsigned segment : segments)
    if (unsigned size = op.getODSOperandIndexAndLength(segment).second;
        size != 1)
      return op.emitOpError() << "operand segment " << segment << " has "
                              << size << " values, but must have 1";
  return success();
}

/// A misspelt `transpose_b` would otherwise change the result in silence.
inline LogicalResult verifyNoStrayAttribute(Operation *op) {
  for (NamedAttribute attribute : op->getDiscardableAttrs()) {
    StringRef name = attribute.getName();
    if (!name.contains('.') && !name.starts_with("__"))
      return op->emitOpError()
             << "has the attribute '" << name
             << "', but one that is not its own must have a dialect prefix";
  }
  return success();
}

} // namespace mlir::mublaslt
