#ifndef MUBLASLT_LIB_BUFFERIZATION_H
#define MUBLASLT_LIB_BUFFERIZATION_H

namespace mlir {
class MLIRContext;

namespace mublaslt {
/// Makes the dialect's ops known to one-shot bufferization.
void attachBufferization(MLIRContext &context);
} // namespace mublaslt
} // namespace mlir

#endif // MUBLASLT_LIB_BUFFERIZATION_H
